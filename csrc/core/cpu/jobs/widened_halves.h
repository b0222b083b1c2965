// The codec of sums that load and store whole vectors of elements. One of halves widens to twins:
// two vectors of floats.
#pragma once

#include "core/cpu/vec/memory.h"
#include "core/reducers/sum.h"

namespace fastpool::cpu::CPU_CAPABILITY {

struct Twins {
  using Floats = Vectorized<float>;
  Floats first, second;

  FASTPOOL_INLINE Twins(Floats a, Floats b) : first(a), second(b) {}
  FASTPOOL_INLINE explicit Twins(float value) : first(value), second(value) {}
  static FASTPOOL_INLINE Twins loadu(const float* from) {
    return {Floats::loadu(from), Floats::loadu(from + kLanesOf<float>)};
  }

  FASTPOOL_INLINE Twins operator+(Twins b) const { return {first + b.first, second + b.second}; }
  FASTPOOL_INLINE Twins operator*(Twins b) const { return {first * b.first, second * b.second}; }
  FASTPOOL_INLINE Twins operator/(Twins b) const { return {first / b.first, second / b.second}; }
};

struct TwinLanes {
  using Value = Twins;
  static FASTPOOL_INLINE Value zero() { return Twins(0); }
  static FASTPOOL_INLINE Value add(Value a, Value b) { return a + b; }
};

template <class T>
struct TwinCodec {
  using Element = int16_t;
  using State = Sum<TwinLanes>;
  using Packed = Vectorized<int16_t>;

  explicit TwinCodec(const Problem& /*problem*/) {}

  FASTPOOL_INLINE Twins decode(Packed packed) const {
    if constexpr (std::is_same_v<T, c10::BFloat16>) {
      const auto pairs = std::bit_cast<Native<uint32_t>>(packed);
      return {std::bit_cast<Twins::Floats>(pairs << 16),
              std::bit_cast<Twins::Floats>(pairs & 0xFFFF0000)};
    } else {
      const auto [low, high] = at::vec::convert_to_float<T>(std::bit_cast<Vectorized<T>>(packed));
      return {low, high};
    }
  }

  FASTPOOL_INLINE Packed encode(Twins twins) const {
    if constexpr (std::is_same_v<T, c10::BFloat16>) {
      return shuffle<int16_t, Picks<int16_t>::alternate>(
          std::bit_cast<Packed>(round_to_bfloat16(twins.first) >> 16),
          std::bit_cast<Packed>(round_to_bfloat16(twins.second)));
    } else {
      return std::bit_cast<Packed>(at::vec::convert_from_float<T>(twins.first, twins.second));
    }
  }
};

}  // namespace fastpool::cpu::CPU_CAPABILITY
