// Max and min with their winners.
#include "core/cuda/jobs/extreme_job.h"
#include "core/reducers/argmax.h"

namespace fastpool::cuda {
namespace {

template <class T>
struct ArgMaxJob : ExtremeJob<ArgMax, T, /*kPairsHalves=*/false> {
  // The indices of integers are wider than any pack of them, so packs would gain little.
  static constexpr int kPack = std::is_integral_v<T> ? 1 : kPackElements<T>;
};

}  // namespace

void argmax_forward(const Problem& problem, IndexWidth width, Runtime& runtime) {
  for_any_type(problem.dtype, [&]<class T>() {
    const Plan plan = recorded_plan(problem, width, abilities_of<ArgMaxJob<T>>());
    if constexpr (kIsHalf<T>) {
      // A pair's codes have 16 bits, which only the offsets of a strip are sure to fit.
      if (plan.algorithm == Choice::kStrips && problem.winner_format == Winners::kOffset8) {
        return run_strips<ExtremeJob<ArgMax, T, /*kPairsHalves=*/true>>(problem, plan, runtime);
      }
    }
    run_plan<ArgMaxJob<T>>(problem, plan, runtime);
  });
}

}  // namespace fastpool::cuda
