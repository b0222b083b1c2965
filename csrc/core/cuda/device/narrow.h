// Kernels index in 32 bits wherever they can, and large tensors are cut up so that they can.
#pragma once

#include "core/cuda/device/grid.h"

namespace fastpool::cuda {

// Half the range, which leaves room for the taps and the threads that overhang an edge.
constexpr int64_t kNarrowLimit = int64_t{1} << 30;
// Rows that overhang a short plane must not carry an offset past 32 bits.
constexpr int64_t kLongestNarrowRow = kNarrowLimit / 32;

// From one tap of a window to the next.
template <class Index>
FASTPOOL_INLINE Index code_step(const Axis<Index>& axis) {
  return axis.weight * (axis.codes_are_indices && axis.dilation < axis.input ? axis.dilation : 1);
}

// A source or a sink, for the pack that a thread takes at this plane and inner index.
template <class End, class Index>
FASTPOOL_INLINE decltype(auto) in_channel(const End& end, Index plane, Index channel) {
  if constexpr (End::kNeedsChannel) {
    End own = end;
    own.codec.enter(plane, channel);
    return own;
  } else {
    return end;
  }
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

}  // namespace fastpool::cuda
