// The backward of max and min.
#include "core/cuda/jobs/job.h"
#include "core/cuda/jobs/tensor_io.h"
#include "core/reducers/route.h"

namespace fastpool::cuda {
namespace {

template <class T, class Winner>
struct RouteJob : JobDefaults<T, Direction::kBackward> {
  // 32-bit indices are only for windows that are too large for a strip.
  static constexpr bool kHasStrips =
      RouteJob::JobDefaults::kHasStrips && !std::is_same_v<Winner, int32_t>;

  template <class Access, class Index>
  using State = States<Route<ScalarLanes<Wide<T>, Index>>, Access::kElements>;
  template <class Access, class Index>
  using Source = TensorSource<T, State<Access, Index>, Access, PlainCodec, Winner>;
  template <class Access, class Index>
  using Sink = TensorSink<T, State<Access, Index>, Access, PlainCodec>;
};

}  // namespace

void route(const Problem& problem, IndexWidth width, Runtime& runtime) {
  for_floating_type(problem.dtype, [&]<class T>() {
    for_winner_type(problem.winner_format,
                    [&]<class Winner>() { run_job<RouteJob<T, Winner>>(problem, width, runtime); });
  });
}

}  // namespace fastpool::cuda
