// The backward of ArgMax: sums the gradients whose winner is this tap. It can go one axis at a
// time, from the depth in, because all windows that chose one row chose the same place in it.
#pragma once

#include "core/reducers/reducer.h"

namespace fastpool {

template <class L>
struct Route {
  using Lanes = L;
  static constexpr Properties kIs{.coded = true, .additive = true};
  typename L::Value value;
  typename L::Code code;

  static FASTPOOL_INLINE Route none() { return {L::zero(), L::code(0)}; }
  template <class AnyTap>
  static FASTPOOL_INLINE Route from(const Route& next, const AnyTap& tap) {
    const auto rest = L::subtract_codes(next.code, tap.code);
    const auto chosen = is_chosen(next.code, rest, tap);
    return {L::keep(chosen, next.value), L::keep_code(chosen, rest)};
  }
  template <class AnyTap>
  FASTPOOL_INLINE void take(const Route& next, const AnyTap& tap) {
    const auto rest = L::subtract_codes(next.code, tap.code);
    const auto chosen = is_chosen(next.code, rest, tap);
    value = L::add_where(chosen, value, next.value);
    code = code | L::keep_code(chosen, rest);
  }

 private:
  using Code = typename L::Code;
  static FASTPOOL_INLINE auto is_chosen(Code winner, Code /*rest*/, const Tap<Code>& tap) {
    return L::same(winner, tap.code);
  }
  static FASTPOOL_INLINE auto is_chosen(Code /*winner*/, Code rest, const OuterTap<Code>& tap) {
    return L::within(rest, tap.range);
  }
};

}  // namespace fastpool
