// Max and min without winners.
#include "cpu/simd/entry_points.h"
#include "cpu/simd/mirror_codec.h"
#include "cpu/simd/ordered_halves.h"
#include "cpu/simd/pipeline.h"

namespace fastpool::cpu::CPU_CAPABILITY {

void max_forward(const Problem& problem) {
  for_any_type(problem.dtype, [&]<class T>() {
    using Codec = std::conditional_t<kIsHalf<T>, OrderedHalves<Max<VectorLanes<int16_t>>>,
                                     MirrorCodec<Max, T, T>>;
    run_job<Direction::kForward, CodecJob<Codec>>(problem);
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
