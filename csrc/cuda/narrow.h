// Kernels index in 32 bits wherever they can, and large tensors are cut up so that they can.
#pragma once

#include "window/geometry.h"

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

// One axis between `outer` and `inner` elements.
inline Geometry<int64_t> line_geometry(int64_t outer, const Axis<int64_t>& axis, int64_t inner) {
  Geometry<int64_t> line{.outer = outer, .inner = inner, .axes = {}};
  line.axes[kWidth] = axis;
  return line;
}

}  // namespace fastpool::cuda
