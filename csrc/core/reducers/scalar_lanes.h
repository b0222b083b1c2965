// The `Lanes` policy of reducer.h for one element at a time.
#pragma once

#include <cmath>
#include <limits>
#include <type_traits>

#include "core/base/portability.h"

namespace fastpool {

template <class S, class C>
struct ScalarLanes {
  using Scalar = S;
  using Value = S;
  using Code = C;
  static constexpr int kCount = 1;

  static FASTPOOL_INLINE Value splat(Scalar value) { return value; }
  static FASTPOOL_INLINE Value zero() { return 0; }
  static FASTPOOL_INLINE Value lowest() {
    using Limits = std::numeric_limits<S>;
    return Limits::has_infinity ? -Limits::infinity() : Limits::lowest();
  }
  static FASTPOOL_INLINE Value add(Value a, Value b) {
    if constexpr (std::is_integral_v<S>) {
      using Wrapping = std::make_unsigned_t<S>;
      return static_cast<S>(static_cast<Wrapping>(a) + static_cast<Wrapping>(b));
    } else {
      return a + b;
    }
  }
  static FASTPOOL_INLINE Value multiply_add(Value a, Value b, Value c) { return std::fma(a, b, c); }
  static FASTPOOL_INLINE Value larger(Value a, Value b) {
#if __CUDA_ARCH__ >= 800
    if constexpr (std::is_same_v<S, float>) {
      asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
      return a;
    }
#endif
    return beats(b, a) ? b : a;
  }
  static FASTPOOL_INLINE Value sqrt(Value a) { return std::sqrt(a); }
  static FASTPOOL_OUTLINE Value pow(Value a, Value b) { return std::pow(a, b); }

  static FASTPOOL_INLINE bool equal(Value a, Value b) { return a == b; }
  static FASTPOOL_INLINE bool less(Value a, Value b) { return a < b; }
  static FASTPOOL_INLINE bool at_most(Value a, Value b) { return a <= b; }
  static FASTPOOL_INLINE bool beats(Value later, Value best) {
    return later > best || !equal(later, later);
  }
  static FASTPOOL_INLINE Value select(bool mask, Value a, Value b) { return mask ? a : b; }
  static FASTPOOL_INLINE Value keep(bool mask, Value a) { return mask ? a : zero(); }
  static FASTPOOL_INLINE Value add_where(bool mask, Value a, Value b) { return mask ? a + b : a; }

  template <class Integer>
  static FASTPOOL_INLINE Code code(Integer value) {
    return static_cast<Code>(value);
  }
  static FASTPOOL_INLINE Code last_code() { return std::numeric_limits<C>::max(); }
  static FASTPOOL_INLINE Code add_codes(Code a, Code b) { return ScalarLanes<C, C>::add(a, b); }
  static FASTPOOL_INLINE Code subtract_codes(Code a, Code b) { return add_codes(a, -b); }
  static FASTPOOL_INLINE bool same(Code a, Code b) { return a == b; }
  static FASTPOOL_INLINE bool precedes(Code a, Code b) { return a < b; }
  static FASTPOOL_INLINE bool within(Code a, Code range) { return a >= 0 && a < range; }
  static FASTPOOL_INLINE Code select_code(bool mask, Code a, Code b) { return mask ? a : b; }
  static FASTPOOL_INLINE Code keep_code(bool mask, Code a) { return mask ? a : 0; }
};

}  // namespace fastpool
