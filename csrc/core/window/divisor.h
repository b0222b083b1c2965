// What a window's sum is divided by: one constant, or a product of one count per axis.
#pragma once

#include <cstdint>

#include "core/window/geometry.h"

namespace fastpool {

enum class Counted : uint8_t {
  kRealTaps,
  kPaddedTaps,
  kPaddedTapsUnlessEmpty,  // zero marks a window with no real tap
};

struct Divisor {
  Counted counted = Counted::kPaddedTaps;
  bool is_constant = true;
  double constant = 1;

  static Divisor fixed(double value) { return {.constant = value}; }

  static Divisor counting(Counted counted, const Geometry<int64_t>& geometry) {
    Divisor divisor{.counted = counted};
    for (const Axis<int64_t>& axis : geometry.axes) {
      const int64_t first = divisor.count(axis, int64_t{0});
      // If the first and the last windows are full, so are those between.
      const bool same =
          axis.output == 1 || (axis.kind != AxisKind::kAdaptive && first == axis.kernel &&
                               divisor.count(axis, axis.output - 1) == axis.kernel);
      divisor.is_constant = divisor.is_constant && same && !axis.may_have_empty_windows();
      divisor.constant *= static_cast<double>(first);
    }
    return divisor;
  }

  template <class Index>
  FASTPOOL_INLINE Index count(const Axis<Index>& axis, Index o) const {
    const Index real = axis.window(o).count;
    const Index padded = axis.padded_count(o);
    const Index if_empty = counted == Counted::kPaddedTapsUnlessEmpty ? 0 : 1;
    return real == 0 ? if_empty : (counted == Counted::kRealTaps ? real : padded);
  }
};

// The one quotient that traps, of the lowest integer by -1, wraps instead.
FASTPOOL_INLINE int64_t truncated_quotient(int64_t sum, int64_t divisor) {
  return divisor == -1 ? static_cast<int64_t>(0 - static_cast<uint64_t>(sum)) : sum / divisor;
}

}  // namespace fastpool
