#include "core/cpu/scatter/bands.h"

#include "core/cpu/separable/table.h"
#include "core/cpu/tuning.h"

namespace fastpool::cpu {

ScatterBands::ScatterBands(const Geometry<int64_t>& geometry) : channels(geometry.inner) {
  for (int a = kHeight; a >= kDepth; --a) {
    if (geometry.axes[a].input > 1 || geometry.axes[a].output > 1) axis = a;
  }
  const Axis<int64_t>& cut = geometry.axes[axis];
  row_pixels = geometry.input_plane() / cut.input;
  // A band visits every window that reaches into it.
  const int64_t shared = std::min({cut.extent(), cut.input, tuning::kMostScatterRows});
  const int64_t fewest =
      cut.overlaps() ? tuning::kRowsPerSharedRow * std::min(cut.extent(), cut.input) : shared;
  rows = std::min(std::max(tuning::kScatterElements / (row_pixels * channels), fewest), cut.input);
  per_plane = ceil_div(cut.input, rows);
  const int64_t fitting = tuning::kMostScratchBytes / int64_t{sizeof(float)} / (rows * row_pixels);
  channels = std::min(
      channels, std::max<int64_t>(fitting / tuning::kChannelGroup, 1) * tuning::kChannelGroup);
  if (!geometry.any_axis([](const auto& each) { return each.overlaps(); }))
    channels = geometry.inner;
  channel_groups = ceil_div(geometry.inner, channels);
  if (per_plane * channel_groups == 1) {
    planes = std::max<int64_t>(tuning::kScatterElements / (rows * row_pixels * channels), 1);
    planes = std::min(planes, geometry.outer);
  }
}

[[gnu::flatten]] void BandWindows::find(const Geometry<int64_t>& geometry,
                                        const ScatterBands& bands, int64_t plane, int64_t band,
                                        bool has_offsets) {
  const int64_t first_row = band * bands.rows;
  const int64_t rows = std::min(bands.rows, geometry.axes[bands.axis].input - first_row);
  pixels = {first_row * bands.row_pixels, rows * bands.row_pixels};
  first = 0;
  row_starts.assign(1, -static_cast<Place>(pixels.first));
  column_starts.assign(1, 0);
  Place pitch = 1;
  for (int a = kWidth; a >= kDepth; pitch *= geometry.axes[a--].input) {
    if (geometry.axes[a].input == 1 && geometry.axes[a].output == 1 && geometry.axes[a].before == 0)
      continue;
    const Axis<int64_t> axis = geometry.axis(a, plane);
    const Span<int64_t> windows = a == bands.axis && bands.per_plane > 1
                                      ? axis.reach(Direction::kBackward, {first_row, rows})
                                      : Span<int64_t>{0, axis.output};
    first += windows.first * std::ssize(row_starts) * std::ssize(column_starts);
    const bool joins = row_starts.size() == 1 && column_starts.size() < tuning::kShortRun;
    repeat(joins ? column_starts : row_starts, windows, [&](int64_t window) {
      return has_offsets ? static_cast<Place>(axis.start(window)) * pitch : 0;
    });
  }
}

}  // namespace fastpool::cpu
