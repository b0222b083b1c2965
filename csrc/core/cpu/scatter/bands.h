// How a scatter cuts the input's gradient into bands, each of which one thread owns.
#pragma once

#include "core/api.h"

namespace fastpool::cpu {

// Planes are cut along their outermost axis only, so a band is one range of pixels.
struct ScatterBands {
  int axis = kWidth;
  int64_t row_pixels = 1;
  int64_t rows = 1;
  int64_t rows_before = 0;  // the first band lacks these, so that all begin where a window does
  int64_t per_plane = 1;
  int64_t channels = 1;
  int64_t channel_groups = 1;
  int64_t planes = 1;  // small ones are taken together

  bool adds = false;           // an element may get two gradients
  bool sums_in_float = false;  // in a buffer, since halves would be rounded at each step
  bool is_sparse = false;      // so few winners that visiting them twice beats converting every sum
  int64_t pixel_pitch = 1;     // in that buffer, or else in the tensor

  explicit ScatterBands(const Problem& problem);

  Span<int64_t> rows_of(int64_t band, int64_t all_rows) const {
    const int64_t first = std::max<int64_t>(band * rows - rows_before, 0);
    return {first, std::min((band + 1) * rows - rows_before, all_rows) - first};
  }
  int64_t elements() const { return planes * rows * row_pixels * channels; }
};

// Whether 32 bits can tell the places in and around a band apart.
bool fits_scatter(const Problem& problem);

}  // namespace fastpool::cpu
