// Sums and averages, forward.
#include "cuda/sum_job.h"

namespace fastpool::cuda {
namespace {

template <class T>
struct ForwardJob : JobDefaults<T, Direction::kForward> {
  template <int kPack, class Index>
  using Source = TensorSource<T, SumState<T, kPack, Index>, PlainCodec>;
  template <int kPack>
  using RowSource = Source<kPack, int32_t>;
  template <int kPack, class Index>
  using Sink = TensorSink<T, SumState<T, kPack, Index>, QuotientCodec<Wide<T>, Index>>;
};

}  // namespace

void sum_forward(const Problem& problem, IndexWidth width, Device& device) {
  if (problem.dtype == Dtype::kInt64) return run_job<ForwardJob<int64_t>>(problem, width, device);
  for_floating_type(problem.dtype,
                    [&]<class T>() { run_job<ForwardJob<T>>(problem, width, device); });
}

}  // namespace fastpool::cuda
