// The largest value of a window, and the code of its winner. The first of equal values wins, and
// the last NaN. Passes keep that order only if they go from the width outwards.
#pragma once

#include "core/reducers/reducer.h"

namespace fastpool {

template <class L>
struct ArgMax {
  using Lanes = L;
  static constexpr Properties kIs{.coded = true, .merging = true, .idempotent = true};
  typename L::Value value;
  typename L::Code code;

  // Loses every `merge`. A `take` of the lowest value would not replace it: begin with `from`.
  static FASTPOOL_INLINE ArgMax none() { return {L::lowest(), L::last_code()}; }
  template <class AnyTap>
  static FASTPOOL_INLINE ArgMax from(const ArgMax& next, const AnyTap& tap) {
    return {next.value, L::add_codes(next.code, tap.code)};
  }
  template <class AnyTap>
  FASTPOOL_INLINE void take(const ArgMax& next, const AnyTap& tap) {
    const auto wins = L::beats(next.value, value);
    // For integers, a maximum is cheaper than a selection and need not wait for `wins`.
    value = std::is_integral_v<typename L::Scalar> ? L::larger(value, next.value)
                                                   : L::select(wins, next.value, value);
    code = L::select_code(wins, L::add_codes(next.code, tap.code), code);
  }
  FASTPOOL_INLINE void merge(const ArgMax& other) {
    const auto is_first = L::precedes(code, other.code);
    const ArgMax later = {L::select(is_first, other.value, value),
                          L::select_code(is_first, other.code, code)};
    value = L::select(is_first, value, other.value);
    code = L::select_code(is_first, code, other.code);
    take(later, Tap<typename L::Code>{L::code(0)});
  }
};

}  // namespace fastpool
