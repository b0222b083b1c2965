// A reducer is the running result of a window. Each is written once, over a `Lanes` policy that is
// a SIMD register on the CPU and a scalar or a pair of halves on a GPU.
//
//   none()            the result of no taps
//   from(next, tap)   the result of one tap
//   take(next, tap)   adds a tap that comes later in scan order
//   merge(other)      adds the result of other taps, whatever their order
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

template <class L>
struct Sum {
  using Lanes = L;
  static constexpr bool kHasCode = false;
  static constexpr bool kMerges = true;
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

// Whether a reducer is a floating-point sum, whose bits depend on the order of its taps.
template <class Reducer, class L = typename Reducer::Lanes>
constexpr bool kIsFloatSum =
    std::is_same_v<Reducer, Sum<L>> && std::is_floating_point_v<typename L::Scalar>;

// Min is this too: its elements are mirrored as they are loaded and stored.
template <class L>
struct Max {
  using Lanes = L;
  static constexpr bool kHasCode = false;
  static constexpr bool kMerges = true;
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

// The first of equal values wins, and the last NaN. Passes keep that order only from the width out.
template <class L>
struct ArgMax {
  using Lanes = L;
  static constexpr bool kHasCode = true;
  static constexpr bool kMerges = true;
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

// The backward of ArgMax: sums the gradients whose winner is this tap. It can go one axis at a
// time, from the depth in, because all windows that chose one row chose the same place in it.
template <class L>
struct Route {
  using Lanes = L;
  static constexpr bool kHasCode = true;
  static constexpr bool kMerges = false;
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
