// The largest value of a window, and the code of its winner. The first of equal values wins, and
// the last NaN. `take` keeps that order only if passes go from the width outwards.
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
    const auto next_code = L::add_codes(next.code, tap.code);
    // Where a maximum has the winner's bits, the next tap need not wait for this comparison.
    if constexpr (requires { L::code_of_larger(value, value, code, code); }) {
      code = L::code_of_larger(value, next.value, code, next_code);
      value = L::larger(value, next.value);
    } else {
      const auto wins = L::beats(next.value, value);
      value = std::is_integral_v<typename L::Scalar> ? L::larger(value, next.value)
                                                     : L::select(wins, next.value, value);
      code = L::select_code(wins, next_code, code);
    }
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
