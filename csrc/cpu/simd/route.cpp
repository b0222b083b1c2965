// The backward of max and min for small regular windows.
#include "cpu/simd/entry_points.h"
#include "cpu/simd/pipeline.h"
#include "cpu/simd/tensor_io.h"

namespace fastpool::cpu::CPU_CAPABILITY {

void route(const Problem& problem) {
  for_floating_type(problem.dtype, [&]<class T>() {
    using Codec = PlainCodec<Route, T>;
    run_job<Direction::kBackward, PlainJob<TensorSource<Codec>, TensorSink<Codec>>>(problem);
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
