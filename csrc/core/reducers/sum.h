// The sum of a window. An average is this with a divisor, and an Lp norm this between two maps.
#pragma once

#include "core/reducers/reducer.h"

namespace fastpool {

template <class L>
struct Sum {
  using Lanes = L;
  static constexpr Properties kIs{.merging = true, .additive = true};
  typename L::Value value;

  static FASTPOOL_INLINE Sum none() { return {L::zero()}; }
  template <class AnyTap>
  static FASTPOOL_INLINE Sum from(const Sum& next, const AnyTap& /*tap*/) {
    return next;
  }
  template <class AnyTap>
  FASTPOOL_INLINE void take(const Sum& next, const AnyTap& /*tap*/) {
    merge(next);
  }
  FASTPOOL_INLINE void merge(const Sum& other) { value = L::add(value, other.value); }
};

}  // namespace fastpool
