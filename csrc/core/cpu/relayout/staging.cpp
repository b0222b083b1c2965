#include "core/cpu/relayout/staging.h"

#include <cstring>

#include "core/base/element.h"
#include "core/base/small_vector.h"
#include "core/cpu/runtime/bytes.h"
#include "core/cpu/runtime/shares.h"
#include "core/cpu/runtime/threads.h"
#include "core/cpu/tuning.h"
#include "core/operands.h"
#include "core/window/winners.h"

namespace fastpool::cpu {
namespace {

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

int64_t plane_bytes_of(const Problem& problem) {
  const Geometry<int64_t>& geometry = problem.geometry;
  return (geometry.input_plane() + geometry.output_plane()) * geometry.inner *
         static_cast<int64_t>(size_of(problem.dtype));
}

int64_t planes_in_group(const Problem& problem) {
  return tuning::kMostBlockBytes / static_cast<int64_t>(size_of(problem.dtype));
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

void pool_partial_copies(const Problem& problem, const View& source, int64_t count,
                         Transpose transpose, Pool pool) {
  for_each_part(problem, count, [&](Part& part, const Operands& whole, Span<int64_t> planes) {
    part.problem = planes_of(problem, planes);
    uint8_t* const buffer = part.buffers[0].with_room(planes.count * whole[0].plane_bytes());
    copy_part(source, {planes.first * whole[0].plane, planes.count * whole[0].plane}, buffer,
              transpose);
    part.problem.source = buffer;
    pool(part.problem);
  });
}

void pool_dense_runs(const Problem& problem, const View& source, int64_t count, Pool pool) {
  const int64_t runs = problem.geometry.outer / count;
  // Threads share out the runs if those are many, and otherwise the work within each.
  const bool are_many = runs >= tuning::kFewestPartsPerThread * threads().count();
  share_out(runs, are_many ? 1 : runs, [&](Shares& shares) {
    shares.for_each_item([&](int64_t run) {
      Problem part = planes_of(problem, {run * count, count});
      part.source = source.address_of(run * source.dense_run());
      pool(part);
    });
  });
}

}  // namespace fastpool::cpu
