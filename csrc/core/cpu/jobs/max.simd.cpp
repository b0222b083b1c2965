// Max and min without winners.
#include "core/reducers/max.h"
#include "core/cpu/entry_points.h"
#include "core/cpu/jobs/mirror_codec.h"
#include "core/cpu/jobs/ordered_halves.h"
#include "core/cpu/separable/pipeline.h"

namespace fastpool::cpu::CPU_CAPABILITY {

void max_forward(const Problem& problem, const PassPlan& plan) {
  for_any_type(problem.dtype, [&]<class T>() {
    using Codec = std::conditional_t<kIsHalf<T>, OrderedHalves<Max<VectorLanes<int16_t>>>,
                                     MirrorCodec<Max, T, T>>;
    run_job<Direction::kForward, CodecJob<Codec>>(problem, plan);
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
