// Kernels index in 32 bits wherever they can, and large tensors are cut up so that they can.
#pragma once

#include <utility>

#include "core/window/geometry.h"

namespace fastpool::cuda {

// Half the range, which leaves room for the taps and the threads that overhang an edge.
constexpr int64_t kNarrowLimit = int64_t{1} << 30;

template <class Index>
Geometry<Index> with_index(const Geometry<int64_t>& wide) {
  return {static_cast<Index>(wide.outer),
          static_cast<Index>(wide.inner),
          {Axis<Index>(wide.axes[0]), Axis<Index>(wide.axes[1]), Axis<Index>(wide.axes[2])},
          wide.samples,
          wide.samples_per_plane};
}

// From one tap of a window to the next.
template <class Index>
FASTPOOL_INLINE Index code_step(const Axis<Index>& axis) {
  return axis.weight * (axis.codes_are_indices && axis.dilation < axis.input ? axis.dilation : 1);
}

// A thread's axes.
template <class Source, class Index>
FASTPOOL_INLINE PerAxis<Axis<Index>> axes_for(const Geometry<Index>& geometry, Index plane) {
  if constexpr (Source::kMayBeFractional) {
    return geometry.axes_in(plane);
  } else {
    const auto& [depth, height, width] = geometry.axes;
    return {depth.known_unsampled(), height.known_unsampled(), width.known_unsampled()};
  }
}

// Lines become the rows of one plane, for kernels whose threads take several rows.
inline Geometry<int64_t> with_lines_as_rows(Geometry<int64_t> geometry) {
  auto& [depth, height, width] = geometry.axes;
  if (depth.is_unit() && height.is_unit()) {
    const int64_t lines = std::exchange(geometry.outer, 1);
    height = Axis<int64_t>({.input = lines, .output = lines, .weight = depth.weight});
  }
  return geometry;
}

}  // namespace fastpool::cuda
