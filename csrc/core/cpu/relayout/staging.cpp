#include "core/cpu/relayout/staging.h"

#include <cstring>

#include "core/base/element.h"
#include "core/base/small_vector.h"
#include "core/cpu/runtime/bytes.h"
#include "core/cpu/runtime/shares.h"
#include "core/cpu/separable/passes.h"
#include "core/cpu/strip/strips.h"
#include "core/cpu/tuning.h"
#include "core/operands.h"
#include "core/window/winners.h"

namespace fastpool::cpu {
namespace {

int64_t plane_bytes_of(const Problem& problem) {
  const Geometry<int64_t>& geometry = problem.geometry;
  return (geometry.input_plane() + geometry.output_plane()) * geometry.inner *
         static_cast<int64_t>(size_of(problem.dtype));
}

// One thread's copy of a problem, to be pointed at some of its planes or at stand-ins for them.
struct Part {
  explicit Part(const Problem& whole) : problem(whole), operands(operands_of(problem)) {}

  Problem problem;
  Operands operands;
  std::array<Bytes, kMostOperands> buffers;
};

// Calls `work(part, operands, planes)` for each run of `count` planes.
template <class Work>
void for_each_part(Problem problem, int64_t count, Work work) {
  const Operands whole = operands_of(problem);
  const int64_t outer = problem.geometry.outer;
  share_out(ceil_div(outer, count), 1, [&](Shares& shares) {
    Part part(problem);
    shares.for_each_item([&](int64_t i) {
      work(part, whole, Span<int64_t>{i * count, std::min(count, outer - i * count)});
    });
  });
}

// How many planes become the channels of one.
int64_t planes_in_group(const Problem& problem) {
  return tuning::kMostBlockBytes / static_cast<int64_t>(size_of(problem.dtype));
}

// Staging changes the order of a sum, so for those it is one sample that must have the planes.
bool has_planes_for_group(const Problem& problem, int64_t group) {
  if (!problem.adds()) return problem.geometry.outer >= group;
  const int64_t idle = group - problem.sample_outer;
  return 2 * idle <= group || plane_bytes_of(problem) <= tuning::kMostIdleStagedBytes / idle;
}

// Fills a stand-in, in which each group of planes is interleaved, or empties one that was written.
void turn_planes(const Operand& tensor, const Operand& stand_in, Span<int64_t> planes,
                 int64_t group, Transpose transpose) {
  const auto bytes = static_cast<size_t>(tensor.element_bytes);
  for (int64_t done = 0; done < planes.count; done += group) {
    const int64_t count = std::min(group, planes.count - done);
    uint8_t* const apart = tensor.at_plane(planes.first + done);
    uint8_t* const together = stand_in.at_plane(done);
    const uint8_t* const next = apart + count * tensor.plane_bytes();
    if (tensor.is_written) {
      transpose({bytes, tensor.plane, count, together, group, apart, tensor.plane, next});
    } else {
      transpose({bytes, count, tensor.plane, apart, tensor.plane, together, group, next});
    }
  }
}

}  // namespace

bool gains_from_planes_as_channels(const Problem& problem, int vector_bytes) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const int64_t group = planes_in_group(problem);
  const auto element_bytes = static_cast<int>(size_of(problem.dtype));
  const auto few_bytes = static_cast<int64_t>(tuning::kEmptyVectorShare * vector_bytes);
  if (geometry.samples != nullptr || !has_planes_for_group(problem, group) ||
      geometry.inner * element_bytes > few_bytes) {
    return false;
  }
  const Axis<int64_t>& width = geometry.axes[kWidth];
  const int64_t row = width.input * geometry.inner;
  const VectorShape vectors = usual_vectors(problem, vector_bytes);
  const int lanes = vectors.lanes;
  const bool has_winners = vectors.has_code;
  const bool gains_much =
      has_winners || row * vectors.lane_bytes <= tuning::kEmptyVectorShare * few_bytes;
  const int64_t most_bytes = gains_much ? tuning::kMostStagedBytes : tuning::kMostScratchBytes;
  if (plane_bytes_of(problem) > most_bytes / group) return false;
  if (has_winners && problem.direction == Direction::kBackward) {
    if (geometry.inner == 1 && row > tuning::kMostStagedRouteVectors * lanes) return false;
    Problem staged = problem;
    staged.geometry.inner *= group;
    if (!routes_in_passes(staged, vector_bytes)) return false;
  }

  if (find_strip_window(problem, vector_bytes)) return row * element_bytes < few_bytes;
  const Method method = width_pass(problem, vectors).method;
  if (method == Method::kAcross && width.output == 1) {
    // Its few channels fill no vector unless the pixels are enough to be joined.
    return width.input < tuning::kFewestJoinedRows;
  }
  if (method == Method::kAlong || method == Method::kAcross) {
    if (width.kernel > kMostStripTaps) return row < lanes * tuning::kFewestShiftedRowVectors;
    return has_winners ? row < lanes : row * vectors.lane_bytes <= few_bytes;
  }
  // Without codes the other axes go first, which leaves fewer rows to turn.
  const int64_t turned_rows = geometry.output_plane() / width.output;
  return method == Method::kTurn && (has_winners || row < lanes ||
                                     geometry.input_plane() * geometry.inner <
                                         tuning::kMostStagedRowVectors * lanes * turned_rows);
}

void pool_planes_as_channels(const Problem& problem, Transpose transpose, Pool pool) {
  const int64_t group = planes_in_group(problem);
  const int64_t groups =
      std::max<int64_t>(tuning::kStagedBytes / (plane_bytes_of(problem) * group), 1);
  const auto work = [&](Part& part, const Operands& whole, Span<int64_t> planes) {
    Geometry<int64_t>& geometry = part.problem.geometry;
    geometry.outer = ceil_div(planes.count, group);
    geometry.inner = problem.geometry.inner * group;
    for (size_t i = 0; i < whole.size(); ++i) {
      const int64_t bytes = geometry.outer * group * whole[i].plane_bytes();
      uint8_t* const buffer = part.buffers[i].with_room(bytes);
      if (planes.count % group != 0) std::memset(buffer, 0, bytes);
      *part.operands[i].address = buffer;
      if (!whole[i].is_written) turn_planes(whole[i], part.operands[i], planes, group, transpose);
    }
    pool(part.problem);
    for (size_t i = 0; i < whole.size(); ++i) {
      if (whole[i].is_written) turn_planes(whole[i], part.operands[i], planes, group, transpose);
    }
  };
  for_each_part(problem, groups * group, work);
}

bool gains_from_partial_copies(const Problem& problem, const View& source) {
  if (source.is_dense()) return false;
  const int64_t bytes = plane_bytes_of(problem);
  const bool transposes_planes = source.needs_transposing() && problem.geometry.inner == 1;
  return bytes * (transposes_planes ? tuning::kFewestTransposedPlanes : 1) <=
             tuning::kMostScratchBytes &&
         bytes * problem.geometry.outer >= tuning::kFewestPartialCopies * tuning::kMostScratchBytes;
}

void pool_partial_copies(const Problem& problem, const View& source, Transpose transpose,
                         Pool pool) {
  int64_t count = ceil_div(tuning::kMostScratchBytes, plane_bytes_of(problem));
  if (const int64_t group = planes_in_group(problem); count > group) {
    count -= count % group;
  } else if (problem.adds() && gains_from_planes_as_channels(problem, kMostVectorBytes)) {
    count = group;  // fewer would be staged all the same
  }
  for_each_part(problem, count, [&](Part& part, const Operands& whole, Span<int64_t> planes) {
    Geometry<int64_t>& geometry = part.problem.geometry;
    geometry.outer = planes.count;
    if (geometry.samples != nullptr) {
      geometry.samples = problem.geometry.samples + planes.first * geometry.samples_per_plane;
    }
    for (size_t i = 1; i < whole.size(); ++i)
      *part.operands[i].address = whole[i].at_plane(planes.first);
    uint8_t* const buffer = part.buffers[0].with_room(planes.count * whole[0].plane_bytes());
    copy_part(source, {planes.first * whole[0].plane, planes.count * whole[0].plane}, buffer,
              transpose);
    part.problem.source = buffer;
    pool(part.problem);
  });
}

}  // namespace fastpool::cpu
