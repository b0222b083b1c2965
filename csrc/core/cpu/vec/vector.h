// The vector type of each instruction set: at::vec's, wherever at::vec has SIMD code.
#pragma once

#if defined(CPU_CAPABILITY_AVX2) || defined(CPU_CAPABILITY_AVX512) || defined(__aarch64__)
#define FASTPOOL_HAS_SIMD 1
#include <ATen/cpu/vec/functional.h>
#include <ATen/cpu/vec/vec.h>

namespace fastpool::cpu::CPU_CAPABILITY {
using at::vec::convert;
using at::vec::load_to_float;
using at::vec::maximum;
using at::vec::minimum;
using at::vec::Vectorized;
constexpr bool kIsBaseline = false;
}  // namespace fastpool::cpu::CPU_CAPABILITY

#else
#define FASTPOOL_HAS_SIMD 0
#include <bit>
#include <cmath>

#include "core/base/element.h"

// Elsewhere at::vec falls back to scalar loops over arrays, which take minutes to compile and run
// no faster than torch. This is the part of its interface that we use, on the compiler's own
// 16-byte vectors: SSE2 on x86.
namespace fastpool::cpu::CPU_CAPABILITY {

constexpr bool kIsBaseline = true;

template <class T>
struct Vectorized {
  static constexpr int kSize = 16 / sizeof(T);
  using Bits [[gnu::vector_size(16)]] = Signed<sizeof(T)>;
  using Lanes [[gnu::vector_size(16)]] = std::conditional_t<kIsHalf<T>, int16_t, T>;
  Lanes lanes;

  Vectorized() = default;
  explicit Vectorized(T value) : lanes(value - Lanes{}) {}

  template <class Function>
  static FASTPOOL_INLINE Vectorized generate(Function element) {
    Vectorized result{};
    for (int i = 0; i < kSize; ++i) {
      result.lanes[i] =
          std::bit_cast<std::remove_cvref_t<decltype(lanes[0])> >(static_cast<T>(element(i)));
    }
    return result;
  }
  static Vectorized arange(T first, T step) {
    return generate([&](int i) { return first + i * step; });
  }
  static FASTPOOL_INLINE Vectorized loadu(const void* from) {
    Vectorized result;
    std::memcpy(&result.lanes, from, sizeof(Lanes));
    return result;
  }
  FASTPOOL_INLINE void store(void* to) const { std::memcpy(to, &lanes, sizeof(Lanes)); }

  Vectorized isnan() const { return of(lanes != lanes); }  // NOLINT(misc-redundant-expression)
  int zero_mask() const {
    int mask = 0;
    for (int i = 0; i < kSize; ++i) mask |= (lanes[i] == 0 ? 1 : 0) << i;
    return mask;
  }
  Vectorized sqrt() const {
    return generate([&](int i) { return std::sqrt(lanes[i]); });
  }

  Vectorized operator+(Vectorized b) const { return of(lanes + b.lanes); }
  Vectorized operator-(Vectorized b) const { return of(lanes - b.lanes); }
  Vectorized operator*(Vectorized b) const { return of(lanes * b.lanes); }
  Vectorized operator/(Vectorized b) const { return of(lanes / b.lanes); }
  Vectorized operator==(Vectorized b) const { return of(lanes == b.lanes); }
  Vectorized operator<(Vectorized b) const { return of(lanes < b.lanes); }
  Vectorized operator>(Vectorized b) const { return of(lanes > b.lanes); }
  Vectorized operator&(Vectorized b) const { return of(bits() & b.bits()); }
  Vectorized operator|(Vectorized b) const { return of(bits() | b.bits()); }
  Vectorized operator^(Vectorized b) const { return of(bits() ^ b.bits()); }

  friend FASTPOOL_INLINE Vectorized fmadd(Vectorized a, Vectorized b, Vectorized c) {
    return a * b + c;
  }
  friend FASTPOOL_INLINE Vectorized maximum(Vectorized a, Vectorized b) {
    // A NaN in `b` is chosen by the comparison; one in `a` is made by the mask.
    return of(a.lanes > b.lanes ? a.lanes : b.lanes) | a.isnan();
  }
  friend FASTPOOL_INLINE Vectorized minimum(Vectorized a, Vectorized b) {
    return of(a.lanes < b.lanes ? a.lanes : b.lanes) | a.isnan();
  }

 private:
  FASTPOOL_INLINE Bits bits() const { return std::bit_cast<Bits>(lanes); }
  template <class Any>
  static FASTPOOL_INLINE Vectorized of(Any any) {
    return std::bit_cast<Vectorized>(any);
  }
};

template <class To, class From>
FASTPOOL_INLINE Vectorized<To> convert(Vectorized<From> from) {
  return Vectorized<To>::generate([&](int i) { return i < from.kSize ? from.lanes[i] : From{}; });
}

template <class T>
FASTPOOL_INLINE void load_to_float(const T* from, Vectorized<float>& to) {
  to = Vectorized<float>::generate([&](int i) { return from[i]; });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
#endif
