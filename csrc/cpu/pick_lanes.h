// The compiler's own shuffle, which it turns into the best instructions that it has.
#pragma once

#include <utility>

#include "window/portability.h"

namespace fastpool::cpu {

// Lane i of the result is lane `kPick(i)` of the compiler's vectors `a` and `b` laid end to end.
template <auto kPick, class Vector>
FASTPOOL_INLINE Vector pick_lanes(Vector a, Vector b) {
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) FASTPOOL_INLINE_LAMBDA {
#ifdef __clang__
    return __builtin_shufflevector(a, b, kPick(kLane)...);
#else
    return __builtin_shuffle(a, b, decltype(a == b){kPick(kLane)...});
#endif
  }(std::make_integer_sequence<int, sizeof(a) / sizeof(a[0])>{});
}

}  // namespace fastpool::cpu
