#include "core/cpu/relayout/staging.h"

#include <cstring>

#include "core/base/element.h"
#include "core/cpu/relayout/dense_source.h"
#include "core/cpu/runtime/plane_groups.h"
#include "core/cpu/runtime/shares.h"
#include "core/cpu/tuning.h"
#include "core/operands.h"

namespace fastpool::cpu {
namespace {

// One thread's stand-ins for some planes of each tensor, in which a group of planes is interleaved.
class StandIns {
 public:
  StandIns(Problem problem, Transpose transpose)
      : whole_(problem),
        part_(problem),
        group_(planes_in_group(problem)),
        transpose_(transpose),
        source_(problem) {
    part_.strides = nullptr;
    part_.hooks = nullptr;
    part_.geometry.inner *= group_;
    for (Axis<int64_t>& axis : part_.geometry.axes) axis.has_gaps = false;
  }

  void run(Span<int64_t> planes, Pool pool) {
    part_.geometry.outer = ceil_div(planes.count, group_);
    const Operands tensors = operands_of(whole_);
    const Operands stand_ins = operands_of(part_);
    for (size_t i = 0; i < tensors.size(); ++i) {
      const int64_t bytes = part_.geometry.outer * stand_ins[i].plane_bytes();
      uint8_t* const buffer = buffers_[i].with_room(bytes);
      if (planes.count % group_ != 0) std::memset(buffer, 0, bytes);
      *stand_ins[i].address = buffer;
      if (!tensors[i].is_written) turn_planes(tensors[i], buffer, planes);
    }
    pool(part_);
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (tensors[i].is_written) turn_planes(tensors[i], stand_ins[i].at(0), planes);
    }
    report_written(whole_, tensors[1].at_plane(planes.first), planes.count * tensors[1].plane);
  }

 private:
  // Fills a stand-in, or empties one that was written.
  void turn_planes(const Operand& tensor, uint8_t* together, Span<int64_t> planes) {
    const auto bytes = static_cast<size_t>(tensor.element_bytes);
    const int64_t end = planes.first + planes.count;
    for (int64_t first = planes.first; first < end; first += group_) {
      const int64_t count = std::min(group_, end - first);
      if (tensor.is_written) {
        transpose_({bytes, tensor.plane, count, together, group_, tensor.at_plane(first),
                    tensor.plane, tensor.at_plane(first + count)});
      } else if (tensor.address != &whole_.source) {
        transpose_({bytes, count, tensor.plane, tensor.at_plane(first), tensor.plane, together,
                    group_, tensor.at_plane(first + count)});
      } else {
        const uint8_t* const apart = source_.holding({first * tensor.plane, count * tensor.plane});
        transpose_({bytes, count, tensor.plane, apart, tensor.plane, together, group_,
                    source_.view().address_of((first + count) * tensor.plane)});
      }
      together += group_ * tensor.plane_bytes();
    }
  }

  Problem whole_, part_;
  int64_t group_;
  Transpose transpose_;
  DenseSource source_;
  std::array<Bytes, kMostOperands> buffers_;
};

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
  const int64_t outer = problem.geometry.outer;
  const PlaneGroups parts(outer, outer, groups * group);
  share_out(parts.count(), 1, [&](Shares& shares) {
    StandIns stand_ins(problem, transpose);
    shares.for_each_item([&](int64_t i) { stand_ins.run(parts[i], pool); });
  });
}

}  // namespace fastpool::cpu
