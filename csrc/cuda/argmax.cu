// Max and min with their winners.
#include "cuda/extreme_job.h"

namespace fastpool::cuda {
namespace {

template <class T>
struct ArgMaxJob : ExtremeJob<ArgMax, T, /*kPairsHalves=*/false> {
  // The indices of integers are wider than any pack of them, so packs would gain little.
  static constexpr int kPack = std::is_integral_v<T> ? 1 : kPackElements<T>;
};

// A pair's codes have 16 bits, which only the offsets of a strip are sure to fit.
template <class T>
bool try_paired_strip(const Problem& problem, Device& device) {
  using Io = ExtremeIo<ArgMax, T, PairLanes<T>, kPackElements<T>>;
  return problem.winner_format == Winners::kOffset8 &&
         problem.geometry.inner % kPackElements<T> == 0 &&
         try_strip<Direction::kForward>(problem.geometry, typename Io::Source(problem),
                                        typename Io::Sink(problem), device);
}

}  // namespace

void argmax_forward(const Problem& problem, IndexWidth width, Device& device) {
  for_any_type(problem.dtype, [&]<class T>() {
    if constexpr (kIsHalf<T>) {
      if (width == IndexWidth::kNarrow && try_paired_strip<T>(problem, device)) return;
    }
    run_job<ArgMaxJob<T>>(problem, width, device);
  });
}

}  // namespace fastpool::cuda
