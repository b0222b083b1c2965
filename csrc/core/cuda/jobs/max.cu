// Max and min without winners.
#include "core/cuda/jobs/extreme_job.h"
#include "core/reducers/max.h"

namespace fastpool::cuda {
namespace {

template <class T>
struct MaxJob : ExtremeJob<Max, T, /*kPairsHalves=*/true> {
  // Bytes are masks and images.
  static constexpr bool kHasStrips = MaxJob::JobDefaults::kHasStrips || sizeof(T) == 1;
};

}  // namespace

void max_forward(const Problem& problem, IndexWidth width, Runtime& runtime) {
  for_any_type(problem.dtype, [&]<class T>() { run_job<MaxJob<T>>(problem, width, runtime); });
}

}  // namespace fastpool::cuda
