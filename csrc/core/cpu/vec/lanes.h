// The `Lanes` policy of reducers/reducer.h on at::vec, and what passes do to whole states.
#pragma once

#include "core/cpu/separable/passes.h"
#include "core/cpu/vec/shuffle.h"
#include "core/reducers/reducer.h"
#include "core/reducers/scalar_lanes.h"

namespace fastpool::cpu::CPU_CAPABILITY {

constexpr bool kHasMaskRegisters = kVectorBytes == 64;

template <class S>
struct VectorLanes {
  using Scalar = S;
  using Bits = Signed<sizeof(S)>;
  using Value = Vectorized<S>;
  using Code = Vectorized<Bits>;
  // at::vec would turn each of AVX-512's mask registers into a vector.
  using Mask = Native<Bits>;
  static constexpr int kCount = kLanesOf<S>;

  static FASTPOOL_INLINE Code bits(Value a) { return std::bit_cast<Code>(a); }
  static FASTPOOL_INLINE Value value(Code a) { return std::bit_cast<Value>(a); }

  static FASTPOOL_INLINE Value splat(Scalar a) { return Value(a); }
  static FASTPOOL_INLINE Value zero() { return splat(0); }
  static FASTPOOL_INLINE Value lowest() { return splat(ScalarLanes<S, Bits>::lowest()); }
  static FASTPOOL_INLINE Value add(Value a, Value b) {
    if constexpr (std::is_integral_v<S>) {
      return add_codes(a, b);
    } else {
      return a + b;
    }
  }
  static FASTPOOL_INLINE Value multiply_add(Value a, Value b, Value c) { return fmadd(a, b, c); }
  static FASTPOOL_INLINE Value larger(Value a, Value b) {
#ifdef CPU_CAPABILITY_AVX512
    // The instruction gives its second operand if either is NaN, and the mask keeps the first.
    if constexpr (std::is_same_v<S, float>) {
      return _mm512_mask_max_ps(b, _mm512_cmp_ps_mask(b, b, _CMP_ORD_Q), b, a);
    } else if constexpr (std::is_same_v<S, double>) {
      return _mm512_mask_max_pd(b, _mm512_cmp_pd_mask(b, b, _CMP_ORD_Q), b, a);
    }
#elifdef CPU_CAPABILITY_AVX2
    // GCC often turns the intrinsic into a comparison and a blend. All ones are a NaN.
    if constexpr (std::is_same_v<S, float>) {
      __m256 most;
      asm("vmaxps %2, %1, %0" : "=x"(most) : "x"(__m256(a)), "x"(__m256(b)));
      return _mm256_or_ps(most, _mm256_cmp_ps(a, b, _CMP_UNORD_Q));
    } else if constexpr (std::is_same_v<S, double>) {
      __m256d most;
      asm("vmaxpd %2, %1, %0" : "=x"(most) : "x"(__m256d(a)), "x"(__m256d(b)));
      return _mm256_or_pd(most, _mm256_cmp_pd(a, b, _CMP_UNORD_Q));
    }
#endif
    if constexpr (std::is_same_v<S, int64_t>) {
      return select(beats(b, a), b, a);  // at::vec has no such maximum below AVX-512
    } else {
      return maximum(a, b);
    }
  }

#ifdef CPU_CAPABILITY_AVX512
  // `beats` and `select_code` in two instructions more than `larger` takes.
  static FASTPOOL_INLINE Code code_of_larger(Value a, Value b, Code of_a, Code of_b)
    requires std::is_floating_point_v<S>
  {
    if constexpr (std::is_same_v<S, float>) {
      const auto stays =
          _mm512_mask_cmp_ps_mask(_mm512_cmp_ps_mask(b, b, _CMP_ORD_Q), b, a, _CMP_NGT_UQ);
      return _mm512_mask_blend_epi32(stays, of_b, of_a);
    } else {
      const auto stays =
          _mm512_mask_cmp_pd_mask(_mm512_cmp_pd_mask(b, b, _CMP_ORD_Q), b, a, _CMP_NGT_UQ);
      return _mm512_mask_blend_epi64(stays, of_b, of_a);
    }
  }
#endif

  static FASTPOOL_INLINE Mask equal(Value a, Value b) { return native(a) == native(b); }
  static FASTPOOL_INLINE Mask less(Value a, Value b) { return native(a) < native(b); }
  static FASTPOOL_INLINE Mask at_most(Value a, Value b) { return native(a) <= native(b); }
  static FASTPOOL_INLINE Mask beats(Value later, Value best) {
    return (native(later) > native(best)) | ~equal(later, later);
  }
  static FASTPOOL_INLINE Value select(Mask mask, Value a, Value b) {
    if constexpr (kHasMaskRegisters) return std::bit_cast<Value>(mask ? native(a) : native(b));
    return select(std::bit_cast<Code>(mask), a, b);
  }
  static FASTPOOL_INLINE Value keep(Mask mask, Value a) {
    return kHasMaskRegisters ? select(mask, a, zero()) : keep(std::bit_cast<Code>(mask), a);
  }
  static FASTPOOL_INLINE Value add_where(Mask mask, Value a, Value b) {
    return kHasMaskRegisters ? select(mask, a + b, a) : a + keep(mask, b);
  }

  // The same for a mask that was stored, whose lanes are all ones or all zeros.
  static FASTPOOL_INLINE Value select(Code mask, Value a, Value b) {
#ifdef CPU_CAPABILITY_AVX2
    // GCC puts a needless comparison before the intrinsic.
    Native<Bits> chosen;
    asm("vpblendvb %3, %2, %1, %0"
        : "=x"(chosen)
        : "x"(std::bit_cast<Native<Bits>>(b)), "xm"(std::bit_cast<Native<Bits>>(a)),
          "x"(std::bit_cast<Native<Bits>>(mask)));
    return std::bit_cast<Value>(chosen);
#else
    // One instruction with AVX-512, and no branch in the portable build.
    return value(bits(b) ^ (mask & (bits(a) ^ bits(b))));
#endif
  }
  static FASTPOOL_INLINE Value keep(Code mask, Value a) { return value(mask & bits(a)); }

  static FASTPOOL_INLINE Code code(int64_t a) { return Code(static_cast<Bits>(a)); }
  static FASTPOOL_INLINE Code last_code() { return code(std::numeric_limits<Bits>::max()); }
  static FASTPOOL_INLINE Code lane_numbers() { return Code::arange(0, 1); }
  // Lanes past the end of a row hold anything, so these wrap.
  static FASTPOOL_INLINE Code add_codes(Code a, Code b) {
    return std::bit_cast<Code>(std::bit_cast<Wrapping>(a) + std::bit_cast<Wrapping>(b));
  }
  static FASTPOOL_INLINE Code subtract_codes(Code a, Code b) {
    return std::bit_cast<Code>(std::bit_cast<Wrapping>(a) - std::bit_cast<Wrapping>(b));
  }
  static FASTPOOL_INLINE Mask same(Code a, Code b) { return native_code(a) == native_code(b); }
  static FASTPOOL_INLINE Mask precedes(Code a, Code b) { return native_code(a) < native_code(b); }
  static FASTPOOL_INLINE Mask within(Code a, Code range) {
    return std::bit_cast<Wrapping>(a) < std::bit_cast<Wrapping>(range);
  }
  static FASTPOOL_INLINE Code select_code(Mask mask, Code a, Code b) {
    return VectorLanes<Bits>::select(mask, a, b);
  }
  static FASTPOOL_INLINE Code keep_code(Mask mask, Code a) {
    return VectorLanes<Bits>::keep(mask, a);
  }

 private:
  using Wrapping = Native<std::make_unsigned_t<Bits>>;
  static FASTPOOL_INLINE Native<S> native(Value a) { return std::bit_cast<Native<S>>(a); }
  static FASTPOOL_INLINE Native<Bits> native_code(Code a) { return std::bit_cast<Native<Bits>>(a); }
};

template <class State>
constexpr int kLanes = State::Lanes::kCount;

template <class State>
constexpr VectorShape kVectorShape{kLanes<State>, sizeof(typename State::Lanes::Scalar),
                                   State::kIs.coded};

// Jobs that networks seldom run get fewer loops of their own, which cost build time: those with
// 64-bit lanes, the winners of integers, and all on a processor with no SIMD that at::vec knows.
template <class State, class Scalar = typename State::Lanes::Scalar>
constexpr bool kIsRareJob =
    kIsBaseline || sizeof(Scalar) == 8 || (kFindsWinners<State> && std::is_same_v<Scalar, int32_t>);

// A state is its `value` and at most one more vector, such as a code. Passes move and keep that
// one without knowing what it is.
template <class State>
constexpr bool kHasSecond = sizeof(State) > sizeof(State::value);

template <class State>
FASTPOOL_INLINE auto& second_of(State& state) {
  auto& [value, second] = state;
  return second;
}

// Applies one move between lanes to each vector of some states.
template <class Move, class State, class... Others>
FASTPOOL_INLINE State move_lanes(Move move, const State& state, const Others&... others) {
  if constexpr (kHasSecond<State>) {
    return {move(state.value, others.value...), move(second_of(state), second_of(others)...)};
  } else {
    return {move(state.value, others.value...)};
  }
}

template <class State>
FASTPOOL_INLINE State select_state(typename State::Lanes::Mask mask, const State& a,
                                   const State& b) {
  return move_lanes([&]<class S>(Vectorized<S> x, Vectorized<S> y)
                        FASTPOOL_INLINE_LAMBDA { return VectorLanes<S>::select(mask, x, y); },
                    a, b);
}

// Makes the lanes outside `mask` lose, or add nothing.
template <class State>
FASTPOOL_INLINE State only(typename State::Lanes::Code mask, State state) {
  using L = typename State::Lanes;
  if constexpr (kRoutes<State>) {
    // Adding a zero could change the sign of another, so these must not be chosen at all.
    state.code = state.code | (mask ^ L::code(-1));
  } else if constexpr (State::kIs.additive) {
    state.value = L::keep(mask, state.value);
  } else if constexpr (State::kIs.idempotent) {
    state.value = L::select(mask, state.value, L::lowest());
  } else {
    state = move_lanes([&](auto a, auto b) { return L::select(mask, a, b); }, state, State::none());
  }
  return state;
}

template <class State>
FASTPOOL_INLINE Tap<typename State::Lanes::Code> tap(int64_t code) {
  return {State::Lanes::code(code)};
}

template <class State>
using StateSquare = Several<State, kLanes<State>>;

// The vectors that a kernel works on side by side.
template <class State>
constexpr int kBlockVectors = kVectorShape<State>.block_lanes() / kLanes<State>;

template <class State, bool kWithSecond = kHasSecond<State>>
FASTPOOL_INLINE void transpose_states(StateSquare<State>& states) {
  using L = typename State::Lanes;
  transpose<typename L::Scalar>([&](int row)
                                    FASTPOOL_INLINE_LAMBDA -> auto& { return states[row].value; });
  if constexpr (kWithSecond) {
    transpose<typename L::Bits>(
        [&](int row) FASTPOOL_INLINE_LAMBDA -> auto& { return second_of(states[row]); });
  }
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
