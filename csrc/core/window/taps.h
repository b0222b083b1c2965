// Finds a result's place on each axis, and its sources.
#pragma once

#include "core/window/geometry.h"

namespace fastpool {

// Turns the number of a result's pixel into its place on each axis.
template <class Index>
class Places {
 public:
  explicit Places(const PerAxis<int64_t>& lengths) {
    for (int a = 0; a < kAxes; ++a) lengths_[a] = Divider<Index>(static_cast<Index>(lengths[a]));
  }
  Places(const Geometry<int64_t>& geometry, Direction to)
      : Places({geometry.axes[kDepth].results(to), geometry.axes[kHeight].results(to),
                geometry.axes[kWidth].results(to)}) {}

  // Leaves the outer index in `pixel`. Axes before `kFirst` must have one place.
  template <int kFirst = kDepth>
  FASTPOOL_INLINE PerAxis<Index> peel(Index& pixel) const {
    PerAxis<Index> place{};
    FASTPOOL_UNROLL
    for (int a = kWidth; a >= kFirst; --a) place[a] = lengths_[a].peel(pixel);
    return place;
  }

 private:
  PerAxis<Divider<Index>> lengths_;
};

template <class Index>
FASTPOOL_INLINE PerAxis<Span<Index>> spans_of(Direction to, const PerAxis<Axis<Index>>& axes,
                                              const PerAxis<Index>& place) {
  return {axes[kDepth].span(to, place[kDepth]), axes[kHeight].span(to, place[kHeight]),
          axes[kWidth].span(to, place[kWidth])};
}

}  // namespace fastpool
