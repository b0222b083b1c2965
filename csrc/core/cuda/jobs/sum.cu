// Sums and averages, forward.
#include "core/cuda/jobs/sum_job.h"

namespace fastpool::cuda {
namespace {

template <class T, class Scalar = Wide<T>>
struct QuotientCodec : CountingCodec<Scalar> {
  using CountingCodec<Scalar>::CountingCodec;

  template <class State, class AnySite>
  FASTPOOL_INLINE void encode(State& state, const AnySite& site) const {
    const Scalar divisor = this->divisor(site.count);
    if constexpr (std::is_integral_v<Scalar>) {
      state.map_values([&](Scalar sum) { return truncated_quotient(sum, divisor); });
    } else {
      // A corrected reciprocal is exact where it must be, as for a window of ones, at a third of
      // the cost of a division. Rounding to a half corrects it too.
      const Scalar reciprocal = this->reciprocal(site.count);
      state.map_values([&](Scalar sum) {
        const Scalar guess = sum * reciprocal;
        const Scalar corrected = std::fma(std::fma(-guess, divisor, sum), reciprocal, guess);
        return kIsHalf<T> || std::isnan(corrected) ? guess : corrected;
      });
    }
  }
};

template <class T>
using ForwardJob = SumJob<T, Direction::kForward, PlainCodec, QuotientCodec<T>>;

}  // namespace

void sum_forward(const Problem& problem, IndexWidth width, Runtime& runtime) {
  if (problem.dtype == Dtype::kInt64) return run_job<ForwardJob<int64_t>>(problem, width, runtime);
  for_floating_type(problem.dtype,
                    [&]<class T>() { run_job<ForwardJob<T>>(problem, width, runtime); });
}

}  // namespace fastpool::cuda
