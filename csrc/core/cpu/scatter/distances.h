// Lists of places in a plane, such as where each offset points from the start of its window.
#pragma once

#include <cstdint>
#include <vector>

#include "core/window/geometry.h"

namespace fastpool::cpu {

// Unsigned, because the places of taps far out in the padding may wrap.
using Place = uint64_t;

// Writes `count` places, each moved on by `distance`, and returns where the next would go.
template <class Number>
Number* shifted(const Number* from, int64_t count, Number distance, Number* to) {
  using Block [[gnu::vector_size(16), gnu::aligned(alignof(Number)), gnu::may_alias]] = Number;
  constexpr int64_t kCount = sizeof(Block) / sizeof(Number);
  int64_t i = 0;
  for (; i + kCount <= count; i += kCount) {
    *reinterpret_cast<Block*>(to + i) = *reinterpret_cast<const Block*>(from + i) + distance;
  }
  for (; i < count; ++i) to[i] = from[i] + distance;
  return to + count;
}

// Makes a copy of the places for each of `copies`, moved on by `shift(copy)`.
template <class List, class Shift>
void repeat(List& places, Span<int64_t> copies, Shift shift) {
  using Number = std::remove_reference_t<decltype(places[0])>;
  const int64_t count = std::ssize(places);
  places.resize(count * copies.count);
  Number* const first = places.data();
  for (int64_t i = copies.count - 1; i >= 0; --i) {
    shifted(first, count, static_cast<Number>(shift(copies.first + i)), first + i * count);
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
