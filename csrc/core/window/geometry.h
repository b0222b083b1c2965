// Every tensor is seen as [outer, depth, height, width, inner], dense in that order.
// Channels-first has inner = 1, channels-last has inner = C, and lower ranks have unit axes.
#pragma once

#include <array>
#include <cstdint>

#include "core/window/axis.h"

namespace fastpool {

constexpr int kAxes = 3;
constexpr int kDepth = 0;
constexpr int kHeight = 1;
constexpr int kWidth = 2;

template <class Item>
using PerAxis = std::array<Item, kAxes>;

// How a max records its winners. An offset counts taps in the window, an index places in the
// plane; both are row-major, and both are all ones for a window with no real tap.
enum class Winners : uint8_t { kNone, kOffset8, kIndex32, kIndex64 };

constexpr int64_t kMostOffsetTaps = 255;

template <class Index>
struct Geometry {
  Index outer = 1;
  Index inner = 1;
  PerAxis<Axis<Index>> axes;

  // Fractional pooling: floats or doubles, as the axes say. Each outer index has `sample_bytes`.
  const uint8_t* samples = nullptr;
  int sample_bytes = 0;

  // Axis `a` as it is in one plane.
  FASTPOOL_INLINE Axis<Index> axis(int a, Index plane) const {
    Axis<Index> result = axes[a];
    move_to_plane(result, plane);
    return result;
  }

  FASTPOOL_INLINE void move_to_plane(Axis<Index>& copy, Index plane) const {
    if (copy.kind == AxisKind::kFractional) {
      const void* const own = samples + int64_t{plane} * sample_bytes;
      copy.set_sample(copy.samples_are_double ? static_cast<const double*>(own)[copy.sample_slot]
                                              : static_cast<const float*>(own)[copy.sample_slot]);
    }
  }

  FASTPOOL_INLINE PerAxis<Axis<Index>> axes_in(Index plane) const {
    return {axis(kDepth, plane), axis(kHeight, plane), axis(kWidth, plane)};
  }

  FASTPOOL_INLINE Index source_plane(Direction to) const {
    return axes[kDepth].sources(to) * axes[kHeight].sources(to) * axes[kWidth].sources(to);
  }
  FASTPOOL_INLINE Index result_plane(Direction to) const {
    return axes[kDepth].results(to) * axes[kHeight].results(to) * axes[kWidth].results(to);
  }
  FASTPOOL_INLINE Index input_plane() const { return source_plane(Direction::kForward); }
  FASTPOOL_INLINE Index output_plane() const { return result_plane(Direction::kForward); }
  Index source_count(Direction to) const { return outer * source_plane(to) * inner; }
  Index result_count(Direction to) const { return outer * result_plane(to) * inner; }

  template <class Predicate>
  bool any_axis(Predicate holds) const {
    return holds(axes[kDepth]) || holds(axes[kHeight]) || holds(axes[kWidth]);
  }
};

// The same windows on as few axes as can hold them, the last of which is the width.
// No size may be zero. Unless `keeps_inner`, axes that are not pooled may join the inner size.
FASTPOOL_API Geometry<int64_t> simplest_geometry(int64_t outer, int64_t inner,
                                                 PerAxis<AxisShape<int64_t>> axes, Winners winners,
                                                 bool keeps_inner = false);

// Whether an offset can name every tap of these windows.
FASTPOOL_API bool offsets_fit(const PerAxis<AxisShape<int64_t>>& axes);

}  // namespace fastpool
