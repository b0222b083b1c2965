// The plan of a scatter: the bands of the input's gradient, and the windows that reach into each.
#pragma once

#include <vector>

#include "core/cpu/scatter/distances.h"

namespace fastpool::cpu {

// Planes are cut along their outermost axis only, so a band is one range of indices.
struct ScatterBands {
  int axis = kWidth;
  int64_t row_pixels = 1;
  int64_t rows = 1;
  int64_t per_plane = 1;
  int64_t channels = 1;
  int64_t channel_groups = 1;
  int64_t planes = 1;  // small ones are zeroed together

  explicit ScatterBands(const Geometry<int64_t>& geometry);
};

// The windows that reach into one band, as equal rows. They are consecutive in the output.
struct BandWindows {
  Span<int64_t> pixels;
  int64_t first = 0;
  // A window's offsets count from its row's start plus its column's, and those from the band's.
  std::vector<Place> row_starts, column_starts;

  void find(const Geometry<int64_t>& geometry, const ScatterBands& bands, int64_t plane,
            int64_t band, bool has_offsets);
};

}  // namespace fastpool::cpu
