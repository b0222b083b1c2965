// Packs are loaded whole, so tensors that do not start where a pack can are copied for them.
#include "core/base/element.h"
#include "core/cuda/device/launch.h"
#include "core/cuda/kernels.h"
#include "core/window/winners.h"

namespace fastpool::cuda {

Problem with_aligned_tensors(Problem problem, Runtime& runtime) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const auto align = [&]<class Void>(Void*& elements, int64_t count, size_t element_bytes) {
    if (reinterpret_cast<uintptr_t>(elements) % tuning::kPackBytes == 0) return;
    void* const copy = runtime.allocate(count * element_bytes);
    copy_bytes(copy, elements, count * element_bytes, runtime);
    elements = copy;
  };
  const size_t bytes = size_of(problem.dtype);
  const int64_t sources = geometry.source_count(problem.direction);
  align(problem.source, sources, bytes);
  if (problem.direction == Direction::kBackward) {
    align(problem.winners, sources, size_of(problem.winner_format));
    align(problem.norms, sources, wide_size_of(problem.dtype));
    align(problem.input, geometry.result_count(problem.direction), bytes);
  }
  return problem;
}

}  // namespace fastpool::cuda
