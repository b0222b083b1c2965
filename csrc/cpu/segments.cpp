// Stages a few long lines as many short ones.
#include "cpu/plan.h"
#include "cpu/staging.h"
#include "cpu/table.h"
#include "cpu/tuning.h"
#include "window/element.h"

namespace fastpool::cpu {
namespace {

// Equal segments follow a head, so that none of them meets an end of the line.
struct Segments {
  Span<int64_t> first;  // its results
  int64_t source_step = 0;
  int64_t count = 0;

  Segments(const Axis<int64_t>& axis, Direction to) {
    const int64_t margin = ceil_div(axis.extent(), axis.stride);
    const int64_t windows =
        std::max(tuning::kSegmentInputs / axis.stride, tuning::kRowsPerSharedRow * margin);
    const bool forward = to == Direction::kForward;
    first = {forward ? margin : axis.start(margin), forward ? windows : windows * axis.stride};
    source_step = forward ? windows * axis.stride : windows;
    count = (axis.output - 2 * margin - 1) / windows;
  }
};

// The problem of some results of one line, alone.
Problem piece_of(const Problem& problem, int64_t line, Span<int64_t> results) {
  const Direction to = problem.direction;
  const Axis<int64_t>& axis = problem.geometry.axes[kWidth];
  const Span<int64_t> sources = sources_of(axis, to, results);
  const auto [inputs, outputs] =
      to == Direction::kForward ? std::pair(sources, results) : std::pair(results, sources);
  AxisShape<int64_t> shape = axis;
  shape.input = inputs.count;
  shape.output = outputs.count;
  shape.before = inputs.first - axis.start(outputs.first);
  shape.after += axis.input - inputs.first - inputs.count;

  const int64_t inner = problem.geometry.inner;
  const auto bytes = static_cast<int64_t>(size_of(problem.dtype));
  const int64_t source_at = (line * axis.sources(to) + sources.first) * inner;
  const int64_t result_at = (line * axis.results(to) + results.first) * inner;
  Problem piece = problem;
  piece.geometry.outer = 1;
  piece.geometry.axes[kWidth] = Axis<int64_t>(shape);
  piece.source = static_cast<const uint8_t*>(problem.source) + source_at * bytes;
  piece.result = static_cast<uint8_t*>(problem.result) + result_at * bytes;
  if (problem.winners != nullptr)
    piece.winners = static_cast<uint8_t*>(problem.winners) + result_at;
  return piece;
}

}  // namespace

bool gains_from_segments(const Problem& problem, int vector_bytes) {
  const auto& [depth, height, width] = problem.geometry.axes;
  const bool is_local = problem.direction == Direction::kForward
                            ? !width.codes_are_indices
                            : problem.reduction == Reduction::kSum && problem.divisor.is_constant;
  if (!is_local || !depth.is_unit() || !height.is_unit() || !width.is_regular() ||
      std::max(width.extent(), width.stride) > tuning::kLongestSegmentWindow) {
    return false;
  }
  const VectorShape vectors = usual_vectors(problem, vector_bytes);
  return problem.geometry.outer < vectors.lanes &&
         Segments(width, problem.direction).count >= vectors.lanes &&
         width_method(problem, vectors) == Method::kTurn;
}

void pool_segments(const Problem& problem, Transpose transpose, Pool pool) {
  const Direction to = problem.direction;
  const Axis<int64_t>& axis = problem.geometry.axes[kWidth];
  const int64_t inner = problem.geometry.inner;
  const Segments segments(axis, to);
  const int64_t tail = segments.first.first + segments.count * segments.first.count;
  for (int64_t line = 0; line < problem.geometry.outer; ++line) {
    pool(piece_of(problem, line, {0, segments.first.first}));
    Problem middle = piece_of(problem, line, segments.first);
    middle.geometry.outer = segments.count;
    View source(middle.source, static_cast<int64_t>(size_of(problem.dtype)));
    source.add({middle.geometry.source_plane(to) * inner, 1});
    source.add({segments.count, segments.source_step * inner});
    pool_partial_copies(middle, source, transpose, pool);
    pool(piece_of(problem, line, {tail, axis.results(to) - tail}));
  }
}

}  // namespace fastpool::cpu
