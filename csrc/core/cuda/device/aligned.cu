// Packs are loaded whole, so tensors that do not start where a pack can are copied for them.
#include "core/cuda/device/launch.h"
#include "core/cuda/kernels.h"
#include "core/operands.h"

namespace fastpool::cuda {

Problem with_aligned_tensors(Problem problem, Runtime& runtime) {
  for (const Operand& operand : operands_of(problem)) {
    const auto address = reinterpret_cast<uintptr_t>(*operand.address);
    if (operand.is_written || address % tuning::kPackBytes == 0) continue;
    const int64_t bytes = problem.geometry.outer * operand.plane_bytes();
    void* const copy = runtime.allocate(bytes);
    copy_bytes(copy, *operand.address, bytes, runtime);
    *operand.address = copy;
  }
  return problem;
}

}  // namespace fastpool::cuda
