#include "core/cuda/kernels.h"

#include "core/base/element.h"
#include "core/cuda/device/access.h"
#include "core/cuda/device/narrow.h"
#include "core/cuda/tuning.h"
#include "core/operands.h"
#include "core/window/winners.h"

namespace fastpool::cuda {
namespace {

void run(const Problem& problem, IndexWidth width, Runtime& runtime) {
  const bool forward = problem.direction == Direction::kForward;
  switch (problem.reduction) {
    case Reduction::kLp:
      return lp(problem, width, runtime);
    case Reduction::kSum:
      return (forward ? sum_forward : sum_backward)(problem, width, runtime);
    case Reduction::kExtreme:
      if (!forward) return route(problem, width, runtime);
      return (problem.winner_format == Winners::kNone ? max_forward : argmax_forward)(
          problem, width, runtime);
  }
  throw_unsupported("this reduction");
}

bool is_narrow(const AxisShape<int64_t>& axis, int64_t limit) {
  if (axis.kind == AxisKind::kAdaptive && axis.input + 1 > limit / (axis.output + 1)) return false;
  return std::max({axis.extent(), axis.stride, axis.dilation}) <= limit / 4;
}

}  // namespace

void pool_within(const Problem& problem, Runtime& runtime, int64_t narrow_limit) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const int64_t inputs = geometry.input_plane() * geometry.inner;
  const int64_t outputs = geometry.output_plane() * geometry.inner;
  int64_t fitting = narrow_limit / std::max(inputs, outputs);
  if (fitting < geometry.outer) {
    // Slices had best start where any pack can. Those of channels always can.
    const int64_t unit =
        tuning::kPackBytes / std::gcd(std::gcd(inputs, outputs), tuning::kPackBytes);
    if (fitting > unit) fitting -= fitting % unit;
  }
  if (fitting == 0 ||
      geometry.any_axis([&](const auto& axis) { return !is_narrow(axis, narrow_limit); })) {
    return run(problem, IndexWidth::kWide, runtime);
  }
  bool has_packs = false;
  for_any_type(problem.dtype,
               [&]<class T>() { has_packs = has_channel_packs(problem, kPackElements<T>); });
  const Problem aligned = has_packs ? with_aligned_tensors(problem, runtime) : problem;
  for (int64_t first = 0; first < geometry.outer; first += fitting) {
    run(planes_of(aligned, {first, std::min(fitting, geometry.outer - first)}), IndexWidth::kNarrow,
        runtime);
  }
}

const Kernels kKernels{
    .pool = [](const Problem& problem,
               Runtime& runtime) { pool_within(problem, runtime, kNarrowLimit); },
    .gather = gather,
    .unpool = [](const Unpooling& problem,
                 Runtime& runtime) { return unpool_within(problem, runtime, kNarrowLimit); },
};

}  // namespace fastpool::cuda

#ifdef __CUDACC__
const fastpool::Kernels& fastpool::cuda_kernels() {
  return cuda::kKernels;
}
#endif
