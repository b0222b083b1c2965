// The largest value of a window. Min is this too: its elements are mirrored as they are loaded and
// stored.
#pragma once

#include "core/reducers/reducer.h"

namespace fastpool {

template <class L>
struct Max {
  using Lanes = L;
  static constexpr Properties kIs{.merging = true, .idempotent = true};
  typename L::Value value;

  static FASTPOOL_INLINE Max none() { return {L::lowest()}; }
  template <class AnyTap>
  static FASTPOOL_INLINE Max from(const Max& next, const AnyTap& /*tap*/) {
    return next;
  }
  template <class AnyTap>
  FASTPOOL_INLINE void take(const Max& next, const AnyTap& /*tap*/) {
    merge(next);
  }
  FASTPOOL_INLINE void merge(const Max& other) { value = L::larger(value, other.value); }
};

}  // namespace fastpool
