// Max and min with their winners.
#include "cpu/simd/entry_points.h"
#include "cpu/simd/mirror_codec.h"
#include "cpu/simd/pipeline.h"
#include "cpu/simd/tensor_io.h"

namespace fastpool::cpu::CPU_CAPABILITY {

void argmax_forward(const Problem& problem) {
  for_any_type(problem.dtype, [&]<class T>() {
    using Codec = MirrorCodec<ArgMax, T, Wide<T>>;
    run_job<Direction::kForward, PlainJob<TensorSource<Codec>, TensorSink<Codec>>>(problem);
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
