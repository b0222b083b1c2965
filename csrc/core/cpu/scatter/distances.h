// Lists of places in a plane, such as where each offset points from the start of its window.
#pragma once

#include <cstdint>
#include <vector>

#include "core/window/geometry.h"

namespace fastpool::cpu {

// Unsigned, because the places of taps far out in the padding may wrap.
using Place = uint64_t;

// Makes a copy of the places for each of `copies`, moved on by `shift(copy)`.
template <class Shift>
void repeat(std::vector<Place>& places, Span<int64_t> copies, Shift shift) {
  const int64_t count = std::ssize(places);
  places.resize(count * copies.count);
  for (int64_t i = copies.count - 1; i >= 0; --i) {
    const Place distance = shift(copies.first + i);
    for (int64_t j = 0; j < count; ++j) places[i * count + j] = places[j] + distance;
  }
}

inline std::vector<Place> offset_distances(const Geometry<int64_t>& geometry) {
  std::vector<Place> distances{0};
  Place pitch = 1;
  for (int a = kWidth; a >= kDepth; pitch *= geometry.axes[a--].input) {
    const Axis<int64_t>& axis = geometry.axes[a];
    repeat(distances, {0, axis.kernel}, [&](Place tap) { return tap * axis.dilation * pitch; });
  }
  return distances;
}

}  // namespace fastpool::cpu
