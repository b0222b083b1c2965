// Where in a plane each offset points, counted from the start of its window.
#pragma once

#include <cstdint>
#include <vector>

#include "window/geometry.h"

namespace fastpool::cpu {

// Unsigned, because the places of taps far out in the padding may wrap.
using Place = uint64_t;

inline std::vector<Place> offset_distances(const Geometry<int64_t>& geometry) {
  const auto& [depth, height, width] = geometry.axes;
  std::vector<Place> distances;
  for (Place d = 0; d < static_cast<Place>(depth.kernel); ++d) {
    for (Place h = 0; h < static_cast<Place>(height.kernel); ++h) {
      for (Place w = 0; w < static_cast<Place>(width.kernel); ++w) {
        distances.push_back((d * depth.dilation * height.input + h * height.dilation) *
                                width.input +
                            w * width.dilation);
      }
    }
  }
  return distances;
}

}  // namespace fastpool::cpu
