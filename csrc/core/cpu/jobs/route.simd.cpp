// The backward of max and min for small regular windows.
#include "core/reducers/route.h"
#include "core/cpu/entry_points.h"
#include "core/cpu/separable/pipeline.h"

namespace fastpool::cpu::CPU_CAPABILITY {

void route(const Problem& problem, const PassPlan& plan) {
  for_floating_type(problem.dtype, [&]<class T>() {
    run_job<Direction::kBackward, CodecJob<PlainCodec<Route, T>>>(problem, plan);
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
