// Stages a few long lines as many short ones.
#include "core/base/element.h"
#include "core/cpu/relayout/staging.h"
#include "core/cpu/runtime/shares.h"
#include "core/cpu/runtime/threads.h"
#include "core/cpu/separable/table.h"
#include "core/cpu/tuning.h"
#include "core/operands.h"

namespace fastpool::cpu {
namespace {

// Equal segments follow a head, so that none of them meets an end of the line.
struct Segments {
  Span<int64_t> first;  // its results
  int64_t source_step = 0;
  int64_t count = 0;

  // Sliding windows are cut where they move to a new pivot, so they add as in the whole line.
  Segments(const Axis<int64_t>& axis, Direction to, bool keeps_pivots) {
    const bool forward = to == Direction::kForward;
    const int64_t margin = ceil_div(axis.extent(), axis.stride);
    const int64_t unit = keeps_pivots ? windows_per_pivot(axis, to) : 1;
    const int64_t fewest =
        std::max(tuning::kSegmentInputs / axis.stride, tuning::kRowsPerSharedRow * margin);
    const int64_t windows = fewest / unit * unit;
    int64_t head = margin;
    if (forward) {
      first = {head, windows};
    } else if (keeps_pivots) {
      head = axis.before / axis.stride + 2 * unit;
      first = {axis.end(head - unit), windows * axis.stride};
    } else {
      first = {axis.start(head), windows * axis.stride};
    }
    source_step = forward ? windows * axis.stride : windows;
    count = (axis.output - head - margin - 1) / windows;
  }
};

// Pools some results of one line, and `count - 1` more such pieces that follow `source_step` apart.
void pool_pieces(const Problem& problem, int64_t line, Span<int64_t> results, Pool pool,
                 int64_t count = 1, int64_t source_step = 0) {
  const Direction to = problem.direction;
  const Axis<int64_t>& axis = problem.geometry.axes[kWidth];
  const Span<int64_t> sources = axis.reach(to, results);
  const auto [inputs, outputs] =
      to == Direction::kForward ? std::pair(sources, results) : std::pair(results, sources);
  AxisShape<int64_t> shape = axis;
  shape.input = inputs.count;
  shape.output = outputs.count;
  shape.before = inputs.first - axis.start(outputs.first);
  shape.after += axis.input - inputs.first - inputs.count;

  const int64_t inner = problem.geometry.inner;
  const int64_t source_at = (line * axis.sources(to) + sources.first) * inner;
  const int64_t result_at = (line * axis.results(to) + results.first) * inner;
  Problem piece = problem;
  piece.geometry.outer = count;
  piece.geometry.axes[kWidth] = Axis<int64_t>(shape);
  for (const Operand& operand : operands_of(piece)) {
    *operand.address = operand.at(operand.has_source_shape ? source_at : result_at);
  }
  Strides strides = problem.source_strides();
  const int64_t offset = strides.of_plane(line) + sources.first * strides.axes[kWidth];
  piece.source = static_cast<const uint8_t*>(problem.source) + offset * size_of(problem.dtype);
  strides.planes = {{{count, source_step * strides.axes[kWidth]}}};
  piece.strides = &strides;
  pool(piece);
}

}  // namespace

int64_t count_segments(const Problem& problem, const Pass& pass) {
  const auto& [depth, height, width] = problem.geometry.axes;
  // A result must not depend on where in the line it lies.
  const bool is_local = problem.direction == Direction::kForward
                            ? !width.codes_are_indices
                            : problem.reduction == Reduction::kSum && problem.divisor.is_constant;
  const bool is_line = depth.is_unit() && height.is_unit() && width.is_regular();
  if (!is_local || !is_line || std::max(width.extent(), width.stride) > width.input) return 0;
  return Segments(width, problem.direction, pass.keeps_pivots).count;
}

void pool_segments(const Problem& problem, const Pass& pass, Pool pool) {
  const Direction to = problem.direction;
  const Axis<int64_t>& axis = problem.geometry.axes[kWidth];
  const int64_t inner = problem.geometry.inner;
  const Segments segments(axis, to, pass.keeps_pivots);
  const int64_t tail = segments.first.first + segments.count * segments.first.count;
  const auto pool_line = [&](int64_t line) {
    pool_pieces(problem, line, {0, segments.first.first}, pool);
    pool_pieces(problem, line, segments.first, pool, segments.count, segments.source_step);
    pool_pieces(problem, line, {tail, axis.results(to) - tail}, pool);
  };
  // Threads share out the lines if those are enough, and otherwise the segments of each.
  const int64_t lines = problem.geometry.outer;
  const int64_t parts =
      ceil_div<int64_t>(axis.input * inner * size_of(problem.dtype), tuning::kMostScratchBytes);
  const bool shares_lines = lines >= std::min<int64_t>(parts, threads().count());
  share_out(lines, shares_lines ? ceil_div(tuning::kThreadElements, axis.input * inner) : lines,
            [&](Shares& shares) { shares.for_each_item(pool_line); });
}

}  // namespace fastpool::cpu
