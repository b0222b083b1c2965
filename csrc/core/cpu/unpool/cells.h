// Cuts an unpooled plane into one cell for each pooled pixel, as windows that tile it would, and
// the pooled elements into chunks whose cells all lie alike.
#pragma once

#include <optional>
#include <vector>

#include "core/api.h"
#include "core/cpu/scatter/distances.h"

namespace fastpool::cpu {

class Cells {
 public:
  struct Chunk {
    Span<int64_t> elements;
    int64_t plane;
    int64_t origin;  // the index of its first cell
  };

  // The windows, if offsets can name their taps.
  static std::optional<Geometry<int64_t>> windows_of(const Unpooling& problem);

  Cells(const Unpooling& problem, int lanes);

  int64_t chunk_count() const { return chunk_count_; }
  int64_t chunk_size() const { return steps_ * step_elements_; }
  Chunk chunk(int64_t number) const;

  int64_t width;
  // How far each row of a cell lies from its first.
  std::vector<Place> row_distances;
  // For each element of a chunk, its cell's index less the chunk's, and then a vector of padding.
  std::vector<Place> origins;
  // Backward, where the element would lie in the unpooled tensor if its index were 0.
  std::vector<Place> bases;

 private:
  // The planes, then the axes.
  static constexpr int kLevels = kAxes + 1;
  std::array<int64_t, kLevels> sizes_;
  std::array<int64_t, kLevels> cell_pitches_{};
  // A chunk is some steps along this level.
  int cut_ = kLevels - 1;
  int64_t steps_;
  int64_t step_elements_;
  int64_t chunk_count_;
};

}  // namespace fastpool::cpu
