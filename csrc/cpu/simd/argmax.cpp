// Max and min with their winners.
#include "cpu/simd/entry_points.h"
#include "cpu/simd/mirror_codec.h"
#include "cpu/simd/ordered_halves.h"
#include "cpu/simd/pipeline.h"

namespace fastpool::cpu::CPU_CAPABILITY {

void argmax_forward(const Problem& problem) {
  for_any_type(problem.dtype, [&]<class T>() {
    if constexpr (kIsHalf<T>) {
      if (problem.winner_format == Winners::kOffset8 && !problem.by_magnitude) {
        using Codec = OrderedHalves<ArgMax<OrderedLanes<T>>>;
        return run_job<Direction::kForward, CodecJob<Codec>>(problem);
      }
    }
    run_job<Direction::kForward, CodecJob<MirrorCodec<ArgMax, T, Wide<T>>>>(problem);
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
