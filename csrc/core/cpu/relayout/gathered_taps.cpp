#include <bit>
#include <cstring>

#include "core/base/element.h"
#include "core/base/small_vector.h"
#include "core/cpu/relayout/dense_source.h"
#include "core/cpu/relayout/staging.h"
#include "core/cpu/runtime/threads.h"
#include "core/cpu/scatter/distances.h"
#include "core/cpu/scatter/window_starts.h"
#include "core/cpu/tuning.h"
#include "core/window/taps.h"
#include "core/window/winners.h"

namespace fastpool::cpu {
namespace {

// One thread's walk over consecutive rows of windows.
class Gatherer {
 public:
  Gatherer(const Problem& problem, int64_t first_row)
      : problem_(problem),
        geometry_(problem.geometry),
        element_bytes_(static_cast<int64_t>(size_of(problem.dtype))),
        distances_(offset_distances(geometry_)),
        plane_(first_row * geometry_.axes[kWidth].output),
        window_(plane_),
        starts_(geometry_, element_bytes_),
        source_(problem) {
    place_ = Places<int64_t>(geometry_, Direction::kForward).peel(plane_);
    starts_.move_to(plane_);
  }

  void run(int64_t rows, Pool pool) {
    const int64_t count = rows * geometry_.axes[kWidth].output;
    const auto taps = std::ssize(distances_);
    const int64_t first_plane = plane_;
    find_origins(rows);

    Problem part = problem_;
    // Where it can, one load takes both taps of a row, which then stay side by side.
    const int64_t together = geometry_.axes[kWidth].kernel == 2 && element_bytes_ <= 4 ? 2 : 1;
    const int64_t rows_of_taps = taps / together;
    const AxisShape<int64_t> down{
        .input = rows_of_taps, .kernel = rows_of_taps, .stride = rows_of_taps};
    const AxisShape<int64_t> along{
        .input = count * together, .output = count, .kernel = together, .stride = together};
    part.geometry = simplest_geometry(1, 1, {{{}, down, along}}, Winners::kOffset8);
    const int64_t planes = (window_ + count - 1) / geometry_.output_plane() + 1 - first_plane;
    const int64_t plane = geometry_.input_plane();
    part.source = gather(source_.holding({first_plane * plane, planes * plane}), count, together);
    part.strides = nullptr;
    part.result = static_cast<uint8_t*>(problem_.result) + window_ * element_bytes_;
    if (problem_.winner_format == Winners::kOffset8) {
      part.winners = static_cast<uint8_t*>(problem_.winners) + window_;
    } else if (problem_.winner_format != Winners::kNone) {
      part.winner_format = Winners::kOffset8;
      part.winners = offsets_.with_room(count);
    }
    pool(part);
    if (part.winner_format != problem_.winner_format) {
      write_indices(static_cast<const uint8_t*>(part.winners), first_plane, count);
    }
    window_ += count;
  }

 private:
  // At which byte each window of the next rows begins, from the start of the first one's plane.
  [[gnu::flatten]] void find_origins(int64_t rows) {
    origins_.resize_for_overwrite(rows * starts_[kWidth].size());
    int64_t* origin = origins_.data();
    for (const int64_t first_plane = plane_; rows > 0; --rows) {
      const int64_t row = (plane_ - first_plane) * geometry_.input_plane() * element_bytes_ +
                          starts_[kDepth][place_[kDepth]] + starts_[kHeight][place_[kHeight]];
      for (const int64_t column : starts_[kWidth]) *origin++ = row + column;
      int a = kHeight;
      for (; a >= kDepth && ++place_[a] == geometry_.axes[a].output; --a) place_[a] = 0;
      if (a < kDepth && ++plane_ < geometry_.outer) starts_.move_to(plane_);
    }
  }

  const void* gather(const uint8_t* planes, int64_t count, int64_t together) {
    uint8_t* const buffer = taps_.with_room(std::ssize(distances_) * count * element_bytes_);
    for_signed_size(element_bytes_ * together, [&]<class Bits>() {
      const int64_t* const origins = origins_.data();
      auto* __restrict row = reinterpret_cast<Bits*>(buffer);
      for (size_t tap = 0; tap < distances_.size(); tap += together, row += count) {
        const auto* const source = planes + distances_[tap] * element_bytes_;
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; ++i) std::memcpy(row + i, source + origins[i], sizeof(Bits));
      }
    });
    return buffer;
  }

  void write_indices(const uint8_t* offsets, int64_t plane, int64_t count) const {
    for_winner_type(problem_.winner_format, [&]<class Winner>() {
      const int shift = std::countr_zero(static_cast<uint64_t>(element_bytes_));
      Winner* const indices = static_cast<Winner*>(problem_.winners) + window_;
      for (int64_t i = 0, first = 0; i < count; ++plane, first += geometry_.input_plane()) {
        const int64_t end = std::min((plane + 1) * geometry_.output_plane() - window_, count);
        for (; i < end; ++i)
          indices[i] = static_cast<Winner>((origins_[i] >> shift) - first + distances_[offsets[i]]);
      }
    });
  }

  const Problem& problem_;
  const Geometry<int64_t>& geometry_;
  int64_t element_bytes_;
  std::vector<Place> distances_;
  // Of the next window.
  int64_t plane_, window_;
  PerAxis<int64_t> place_{};
  WindowStarts<int64_t> starts_;

  SmallVector<int64_t, 64> origins_;
  DenseSource source_;
  Bytes taps_, offsets_;
};

}  // namespace

double taps_of(const Geometry<int64_t>& geometry) {
  double taps = 1;
  for (const Axis<int64_t>& axis : geometry.axes) taps *= static_cast<double>(axis.kernel);
  return taps;
}

bool can_gather_taps(const Problem& problem) {
  return problem.geometry.samples != nullptr && problem.hooks == nullptr &&
         problem.direction == Direction::kForward && problem.reduction == Reduction::kExtreme &&
         taps_of(problem.geometry) <= kMostOffsetTaps;
}

void pool_gathered_taps(const Problem& problem, Pool pool) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const int64_t columns = geometry.axes[kWidth].output;
  const int64_t row_taps = columns * static_cast<int64_t>(taps_of(geometry));
  const int64_t rows = ceil_div(tuning::kTapsGatheredAtOnce, row_taps);
  parallel_for(0, geometry.outer * geometry.output_plane() / columns,
               ceil_div(tuning::kThreadElements, row_taps), [&](int64_t begin, int64_t end) {
                 Gatherer gatherer(problem, begin);
                 for (; begin < end; begin += rows) gatherer.run(std::min(rows, end - begin), pool);
               });
}

}  // namespace fastpool::cpu
