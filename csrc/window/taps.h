// The plainest walk over the sources of one result: any axes, one tap at a time.
#pragma once

#include "window/geometry.h"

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

  // Leaves the outer index in `pixel`.
  FASTPOOL_INLINE PerAxis<Index> peel(Index& pixel) const {
    PerAxis<Index> place;
    place[kWidth] = lengths_[kWidth].peel(pixel);
    place[kHeight] = lengths_[kHeight].peel(pixel);
    place[kDepth] = lengths_[kDepth].peel(pixel);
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

// Calls `visit(pixel, code)` in scan order, with each source's number in its plane.
template <class Index, class Visit>
FASTPOOL_INLINE void for_each_tap(Direction to, const PerAxis<Axis<Index>>& axes,
                                  const PerAxis<Index>& place, const PerAxis<Span<Index>>& spans,
                                  Visit visit) {
  const auto source = [&](int a, Index tap) { return spans[a].first + tap * axes[a].step(to); };
  PerAxis<Index> from;
  const auto code = [&](int a) { return axes[a].code(to, place[a], from[a]); };
  FASTPOOL_KEEP_LOOP
  for (Index d = 0; d < spans[kDepth].count; ++d) {
    from[kDepth] = source(kDepth, d);
    FASTPOOL_KEEP_LOOP
    for (Index h = 0; h < spans[kHeight].count; ++h) {
      from[kHeight] = source(kHeight, h);
      const Index row = from[kDepth] * axes[kHeight].sources(to) + from[kHeight];
      const Index row_code = code(kDepth) + code(kHeight);
      FASTPOOL_UNROLL_TWICE
      for (Index w = 0; w < spans[kWidth].count; ++w) {
        from[kWidth] = source(kWidth, w);
        visit(row * axes[kWidth].sources(to) + from[kWidth], row_code + code(kWidth));
      }
    }
  }
}

}  // namespace fastpool
