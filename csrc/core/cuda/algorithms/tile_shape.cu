#include "core/cuda/algorithms/tile_shape.h"

#include <bit>

namespace fastpool::cuda {
namespace {

// A bound on the sources of `results` neighbours.
int64_t most_sources(const AxisShape<int64_t>& axis, Direction to, int64_t results) {
  const bool forward = to == Direction::kForward;
  if (results == axis.results(to) || axis.kind == AxisKind::kFractional) return axis.sources(to);
  const int64_t bound = axis.kind == AxisKind::kAdaptive
                            ? results * axis.sources(to) / axis.results(to) + 2
                        : forward ? (results - 1) * axis.stride + axis.extent()
                                  : ceil_div(results - 1 + axis.extent(), axis.stride);
  return std::min(bound, axis.sources(to));
}

}  // namespace

std::optional<TileShape> find_tile_shape(const Geometry<int64_t>& geometry, Direction to,
                                         int64_t state_bytes) {
  const auto& [depth, height, width] = geometry.axes;
  const int64_t room = tuning::kTileBytes / state_bytes;
  const int64_t slice_bands = ceil_div<int64_t>(height.results(to), tuning::kRun);
  const int64_t all_bands = geometry.outer * depth.results(to) * slice_bands;
  const int64_t widest = std::max(tuning::kTileColumns, tuning::kTileWindows * width.extent());

  // A power of two, so that there is room for whole runs.
  int64_t rows = std::bit_ceil<uint64_t>(std::min<int64_t>(height.results(to), tuning::kRun));
  int64_t channels = ceil_div(geometry.inner, ceil_div(geometry.inner, tuning::kTileChannels));
  int64_t parts = width.kind == AxisKind::kFractional ? 1 : ceil_div(width.results(to), widest);
  while (true) {
    const int64_t runs = ceil_div(ceil_div(width.results(to), parts), int64_t{tuning::kRun});
    const int64_t columns = std::min(runs * tuning::kRun, width.results(to));
    const int64_t sources = most_sources(width, to, columns);
    const int64_t band = rows * channels * ((sources | 1) + runs * tuning::kRun + 1);
    if (band <= room) {
      const int64_t others =
          ceil_div(width.results(to), columns) * ceil_div(geometry.inner, channels);
      const int64_t bands =
          std::clamp<int64_t>(all_bands * others / tuning::kFewestTiles, 1, room / band);
      const auto narrow = [](int64_t size) { return static_cast<int32_t>(size); };
      return TileShape{narrow(bands), narrow(rows), narrow(columns), narrow(sources),
                       narrow(channels)};
    }
    // Neighbouring tiles both pool the columns that their windows share.
    const bool can_narrow = width.kind != AxisKind::kFractional && runs > 1 &&
                            sources >= tuning::kTileWindows * most_sources(width, to, 1);
    if (can_narrow) {
      parts += ceil_div<int64_t>(parts, 4);
    } else if (channels > 1 &&
               (channels > tuning::kFewestTileChannels || rows == 1 || !height.is_identity())) {
      channels = ceil_div<int64_t>(channels, 2);
    } else if (rows > 1) {
      rows /= 2;
    } else {
      return std::nullopt;
    }
  }
}

}  // namespace fastpool::cuda
