// Where the fractional windows of one plane start, along each axis.
#pragma once

#include "core/base/small_vector.h"
#include "core/window/geometry.h"

namespace fastpool::cpu {

template <class Number>
class WindowStarts {
 public:
  using List = SmallVector<Number, 32>;

  // Neighbouring pixels lie `pixel_pitch` apart.
  WindowStarts(const Geometry<int64_t>& geometry, Number pixel_pitch)
      : geometry_(geometry), axes_(geometry.axes) {
    for (int a = kWidth; a >= kDepth; pixel_pitch *= axes_[a--].input) {
      pitches_[a] = pixel_pitch;
      choose_windows(a, {0, axes_[a].output});
    }
  }

  // Only these are listed along axis `a`, from the next move on.
  void choose_windows(int a, Span<int64_t> windows) {
    firsts_[a] = windows.first;
    starts_[a].resize_for_overwrite(windows.count);
    if (axes_[a].output == 1) list(a);  // its one window cannot move
  }

  FASTPOOL_INLINE void move_to(int64_t plane) {
    for (int a = 0; a < kAxes; ++a) {
      if (axes_[a].output == 1) continue;
      geometry_.move_to_plane(axes_[a], plane);
      list(a);
    }
  }

  const List& operator[](int a) const { return starts_[a]; }

 private:
  void list(int a) {
    const Axis<int64_t>& axis = axes_[a];
    const Number pitch = pitches_[a];
    int64_t window = firsts_[a];
    for (Number& start : starts_[a]) start = axis.start(window++) * pitch;
  }

  const Geometry<int64_t>& geometry_;
  PerAxis<Axis<int64_t>> axes_;
  PerAxis<Number> pitches_{};
  PerAxis<int64_t> firsts_{};
  PerAxis<List> starts_;
};

}  // namespace fastpool::cpu
