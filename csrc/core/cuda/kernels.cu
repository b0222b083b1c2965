#include "core/cuda/kernels.h"

#include "core/base/element.h"
#include "core/choices.h"
#include "core/cuda/device/narrow.h"
#include "core/cuda/staging.h"
#include "core/cuda/tuning.h"
#include "core/operands.h"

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
      if (problem.fusion != nullptr) {
        return (forward ? fused_forward : fused_backward)(problem, width, runtime);
      }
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

int64_t plane_reach(const Problem& problem) {
  Strides strides = problem.source_strides();
  strides.planes = {};
  return strides.view(nullptr, 1, problem.geometry, problem.direction).reach();
}

// The most planes from `first` on, and no more than `most`, that lie as the first ones of a source
// do and within `reach` elements. The first always counts.
int64_t planes_in_slice(const Problem& problem, int64_t first, int64_t most, int64_t reach) {
  const Strides strides = problem.source_strides();
  reach -= plane_reach(problem);
  int64_t planes = 1;
  for (const Dimension& level : strides.planes) {
    const int64_t within_reach =
        std::max<int64_t>(reach, 0) / std::max<int64_t>(level.stride, 1) + 1;
    const int64_t count = std::min({level.size - first % level.size, most / planes, within_reach});
    planes *= count;
    if (count < level.size) break;
    first /= level.size;
    reach -= (count - 1) * level.stride;
  }
  return planes;
}

void pool_in_slices(const Problem& problem, Runtime& runtime, int64_t narrow_limit) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const int64_t inputs = geometry.input_plane() * geometry.inner;
  const int64_t outputs = geometry.output_plane() * geometry.inner;
  int64_t fitting = narrow_limit / std::max(inputs, outputs);
  const bool is_wide = fitting == 0 || geometry.any_axis([&](const auto& axis) {
    return !is_narrow(axis, narrow_limit);
  });
  if (is_wide) fitting = geometry.outer;

  const bool is_in_reach =
      is_wide || problem.strides == nullptr || plane_reach(problem) <= narrow_limit;
  const bool is_readable = is_in_reach && is_readable_in_place(problem);
  const bool is_in_place =
      problem.strides == nullptr
          ? is_readable
          : takes(Choice::kInPlace, is_readable ? Fit::kBest : Fit::kImpossible);
  const int64_t plane_bytes = geometry.source_plane(problem.direction) * geometry.inner *
                              static_cast<int64_t>(size_of(problem.dtype));
  if (!is_in_place) fitting = std::min(fitting, ceil_div(tuning::kMostCopiedBytes, plane_bytes));
  if (problem.strides != nullptr && is_in_place)
    record_plan([] { return std::string(name_of(Choice::kInPlace)); });
  // Slices had best start where any pack can. Those of channels always can.
  const int64_t unit = tuning::kPackBytes / std::gcd(std::gcd(inputs, outputs), tuning::kPackBytes);
  if (fitting < geometry.outer && fitting > unit) fitting -= fitting % unit;

  void* const buffer =
      is_in_place ? nullptr : runtime.allocate(std::min(fitting, geometry.outer) * plane_bytes);
  const int64_t reach =
      is_in_place && !is_wide ? narrow_limit : std::numeric_limits<int64_t>::max();
  for (int64_t first = 0; first < geometry.outer;) {
    Problem slice = planes_of(problem, {first, planes_in_slice(problem, first, fitting, reach)});
    first += slice.geometry.outer;
    if (!is_in_place) slice = with_source_in(buffer, slice, runtime);
    run(with_aligned_companions(slice, runtime), is_wide ? IndexWidth::kWide : IndexWidth::kNarrow,
        runtime);
  }
}

}  // namespace

void pool_within(const Problem& problem, Runtime& runtime, int64_t narrow_limit) {
  const bool has_norm = problem.fusion != nullptr && problem.fusion->has_norm();
  if (has_norm) find_channel_numbers(problem, runtime);
  pool_in_slices(problem, runtime, narrow_limit);
  if (problem.direction == Direction::kForward && problem.winning_inputs != nullptr) {
    restore_lost_winners(problem, runtime);
  }
}

const Kernels kKernels{
    .pool = [](const Problem& problem,
               Runtime& runtime) { pool_within(problem, runtime, kNarrowLimit); },
    .gather = gather,
    .unpool = [](const Unpooling& problem,
                 Runtime& runtime) { return unpool_within(problem, runtime, kNarrowLimit); },
    .copy = copy_transposed,
};

}  // namespace fastpool::cuda

#ifdef __CUDACC__
const fastpool::Kernels& fastpool::cuda_kernels() {
  return cuda::kKernels;
}
#endif
