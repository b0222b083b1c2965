#include "core/cpu/scatter/bands.h"

#include <limits>

#include "core/base/element.h"
#include "core/cpu/tuning.h"

namespace fastpool::cpu {
namespace {

// A band visits every window that reaches into it, which matters less the fewer those are.
int64_t fewest_rows(const Geometry<int64_t>& geometry, const Axis<int64_t>& cut) {
  const double density =
      static_cast<double>(geometry.output_plane()) / static_cast<double>(geometry.input_plane());
  const double extents = std::min<double>(cut.overlaps() ? tuning::kRowsPerSharedRow : 1,
                                          density * tuning::kInputsPerVisit);
  return 1 + static_cast<int64_t>(extents * static_cast<double>(std::min(cut.extent(), cut.input)) -
                                  0.5);
}

}  // namespace

ScatterBands::ScatterBands(const Problem& problem)
    : channels(problem.geometry.inner),
      adds(problem.adds()),
      sums_in_float(adds && is_half(problem.dtype)) {
  const Geometry<int64_t>& geometry = problem.geometry;
  is_sparse = geometry.output_plane() <= geometry.input_plane() / tuning::kSparseWinners;
  for (int a = kHeight; a >= kDepth; --a) {
    if (geometry.axes[a].input > 1 || geometry.axes[a].output > 1) axis = a;
  }
  const Axis<int64_t>& cut = geometry.axes[axis];
  row_pixels = geometry.input_plane() / cut.input;
  rows = std::max(tuning::kScatterElements / (row_pixels * channels), fewest_rows(geometry, cut));
  // With whole strides, the bands in the middle have the same windows.
  if (cut.is_regular() && rows >= cut.stride && rows < cut.input) {
    rows -= rows % cut.stride;
    rows_before = cut.before % cut.stride;
  }
  rows = std::min(rows, cut.input);
  per_plane = ceil_div(cut.input + rows_before, rows);

  if (adds && !is_sparse) {
    const int64_t fitting =
        tuning::kMostScratchBytes / int64_t{sizeof(float)} / (rows * row_pixels);
    channels = std::min(
        channels, std::max<int64_t>(fitting / tuning::kChannelGroup, 1) * tuning::kChannelGroup);
  }
  channel_groups = ceil_div(geometry.inner, channels);
  pixel_pitch = sums_in_float ? channels : geometry.inner;
  if (per_plane * channel_groups == 1) {
    const int64_t plane = std::max(geometry.input_plane(), geometry.output_plane()) * channels;
    planes = std::clamp<int64_t>(tuning::kScatterElements / plane, 1, geometry.outer);
  }
}

bool fits_scatter(const Problem& problem) {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  const Geometry<int64_t>& geometry = problem.geometry;
  if (geometry.input_plane() * geometry.inner <= kMost) return true;
  const ScatterBands bands(problem);
  const Axis<int64_t>& cut = geometry.axes[bands.axis];
  const int64_t reach = problem.winner_format == Winners::kOffset8 ? cut.extent() : 0;
  return bands.rows * bands.row_pixels * bands.pixel_pitch <= kMost &&
         std::min(reach, cut.input) * bands.row_pixels <= kMost;
}

}  // namespace fastpool::cpu
