// The lanes of Lp, which also take roots and powers.
#pragma once

#include <cmath>
#include <numbers>

#include "core/cpu/vec/lanes.h"

namespace fastpool::cpu::CPU_CAPABILITY {

template <class S>
struct PowerLanes : VectorLanes<S> {
  using L = VectorLanes<S>;
  using Value = typename L::Value;

  static FASTPOOL_INLINE Value sqrt(Value a) { return a.sqrt(); }

  // Every lane of `exponent` is the same, and it is not zero.
  static FASTPOOL_INLINE Value pow(Value base, Value exponent) {
    if constexpr (std::is_same_v<S, float> && !kIsBaseline) {
      return quick_pow(base, exponent);
    } else {
      return full_pow(base, exponent);
    }
  }

 private:
  // at::vec's is a function in torch's libraries.
  [[gnu::noinline]] static Value full_pow(Value base, Value exponent) {
    auto lanes = std::bit_cast<std::array<S, L::kCount>>(base);
    const S power = std::bit_cast<std::array<S, L::kCount>>(exponent)[0];
    for (S& lane : lanes) lane = std::pow(lane, power);
    return std::bit_cast<Value>(lanes);
  }

  template <size_t kTerms>
  static FASTPOOL_INLINE Value polynomial(Value x, const std::array<float, kTerms>& highest_first) {
    Value sum(highest_first[0]);
    unrolled<kTerms - 1>(
        [&](int i) FASTPOOL_INLINE_LAMBDA { sum = fmadd(sum, x, Value(highest_first[i + 1])); });
    return sum;
  }

  // The library's `pow` is right for any arguments, and ten times slower than this. With
  // base = 2^e * m, the power is 2^(exponent * e + exponent * log2(m)), and the whole part of that
  // is taken out exactly. For the usual exponents it errs by about a unit in the last place.
  static FASTPOOL_INLINE Value quick_pow(Value base, Value exponent) {
    using Integers = Native<int32_t>;
    constexpr int kMantissaBits = 23;
    constexpr int32_t kRootOfHalf = 0x3F3504F3;
    const auto bits = std::bit_cast<Integers>(L::bits(base) & L::last_code());
    const Integers scale = (bits - kRootOfHalf) >> kMantissaBits;
    const auto mantissa = std::bit_cast<Value>(bits - scale * (1 << kMantissaBits));
    const auto whole_log = std::bit_cast<Value>(__builtin_convertvector(scale, Native<float>));

    // log2(m) = 2 * atanh(t) / ln(2)
    constexpr float kLog = 2 * std::numbers::log2e_v<float>;
    const Value t = (mantissa - Value(1)) / (mantissa + Value(1));
    const Value log = t * polynomial<5>(t * t, {kLog / 9, kLog / 7, kLog / 5, kLog / 3, kLog});

    // Adding this leaves a number's nearest integer in the low bits.
    const Value rounder(0x1.8p23F);
    const Value rounded = fmadd(exponent, whole_log + log, rounder);
    const Value whole = rounded - rounder;
    const Value rest = fmadd(exponent, log, fmsub(exponent, whole_log, whole));
    const Value series =
        polynomial<8>(rest * Value(std::numbers::ln2_v<float>),
                      {1.F / 5040, 1.F / 720, 1.F / 120, 1.F / 24, 1.F / 6, 0.5F, 1, 1});
    const auto power =
        std::bit_cast<Value>(std::bit_cast<Native<uint32_t>>(series) +
                             (std::bit_cast<Native<uint32_t>>(rounded) << kMantissaBits));

    // Zeros are common, after a ReLU. Negative, subnormal, huge and non-finite values are not.
    using Limits = std::numeric_limits<float>;
    const Value is_zero = L::value(L::bits(base) == L::code(0));
    const Value is_usual = (base >= Value(Limits::min())) & (base <= Value(Limits::max())) &
                           (whole.abs() < Value(Limits::max_exponent - 3)) &
                           (exponent.abs() <= Value(tuning::kLargestQuickExponent));
    const Value of_zero = (exponent < L::zero()) & Value(Limits::infinity());
    const auto is_known = L::bits(is_usual | is_zero);
    const Value known = L::select(L::bits(is_zero), of_zero, power);
    if (L::keep(is_known, Value(1)).zero_mask() == 0) [[likely]] {
      return known;
    }
    // Lane by lane, so that a result does not depend on its neighbours.
    return L::select(is_known, known, full_pow(base, exponent));
  }
};

}  // namespace fastpool::cpu::CPU_CAPABILITY
