// The `Lanes` policy of window/lp.h for a whole pack, so that each of its branches is taken once.
#pragma once

#include "core/reducers/scalar_lanes.h"

namespace fastpool::cuda {

template <class S, int kCount>
struct PackLanes {
  using Scalar = S;
  using One = ScalarLanes<S, int>;

  template <class Item>
  struct Each {
    Item items[kCount];

    FASTPOOL_INLINE Each operator*(const Each& other) const {
      return generate([&](int i) { return items[i] * other.items[i]; });
    }
    FASTPOOL_INLINE Each operator/(const Each& other) const {
      return generate([&](int i) { return items[i] / other.items[i]; });
    }
  };
  using Value = Each<S>;

  template <class Make>
  static FASTPOOL_INLINE auto generate(Make make) {
    Each<decltype(make(0))> each;
    FASTPOOL_UNROLL
    for (int i = 0; i < kCount; ++i) each.items[i] = make(i);
    return each;
  }

  static FASTPOOL_INLINE Value splat(S value) {
    return generate([&](int /*lane*/) { return value; });
  }
  static FASTPOOL_INLINE Value zero() { return splat(0); }
  static FASTPOOL_INLINE Value sqrt(const Value& a) {
    return generate([&](int i) { return One::sqrt(a.items[i]); });
  }
  static FASTPOOL_INLINE Value pow(const Value& a, const Value& b) {
    return generate([&](int i) { return One::pow(a.items[i], b.items[i]); });
  }
  static FASTPOOL_INLINE Each<bool> equal(const Value& a, const Value& b) {
    return generate([&](int i) { return One::equal(a.items[i], b.items[i]); });
  }
  static FASTPOOL_INLINE Value select(const Each<bool>& mask, const Value& a, const Value& b) {
    return generate([&](int i) { return One::select(mask.items[i], a.items[i], b.items[i]); });
  }
};

}  // namespace fastpool::cuda
