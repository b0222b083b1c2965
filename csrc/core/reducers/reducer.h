// A reducer is the running result of a window. Each is written once, over a `Lanes` policy that is
// a SIMD register on the CPU and a scalar or a pair of halves on a GPU.
//
//   none()            the result of no taps
//   from(next, tap)   the result of one tap
//   take(next, tap)   adds a tap that comes later in scan order
//   merge(other)      if it is `merging`, adds the result of other taps, whatever their order
//
// `next` is an element, or the result of an earlier pass over another axis.
#pragma once

#include <type_traits>

#include "core/base/portability.h"

namespace fastpool {

// A tap's part of a winner's code.
template <class Code>
struct Tap {
  Code code;
};

// A tap on an outer axis, which stands for the `range` codes from `code` on.
template <class Code>
struct OuterTap {
  Code code;
  Code range;
};

// What a reducer declares of itself, as its `kIs`. Algorithms take shortcuts by these alone, so a
// property that is left out costs speed or fails to compile, and never gives a wrong result.
struct Properties {
  bool coded = false;       // has a `code` beside its `value`
  bool merging = false;     // has `merge`
  bool idempotent = false;  // taking a tap twice changes nothing, and neither does the lowest value
  bool additive = false;    // a tap of zero changes nothing
};

template <class Reducer>
constexpr bool kFindsWinners = Reducer::kIs.coded && Reducer::kIs.merging;

// Sends gradients to the winners that were found.
template <class Reducer>
constexpr bool kRoutes = Reducer::kIs.coded && Reducer::kIs.additive;

// Its bits depend on the order of its taps.
template <class Reducer>
constexpr bool kIsFloatSum = Reducer::kIs.additive && Reducer::kIs.merging &&
                             std::is_floating_point_v<typename Reducer::Lanes::Scalar>;

}  // namespace fastpool
