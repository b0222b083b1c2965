// Division of non-negative integers by a value that many threads share.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "core/base/portability.h"

namespace fastpool {

template <class Integer>
FASTPOOL_INLINE constexpr Integer ceil_div(Integer dividend, Integer divisor) {
  return (dividend + divisor - 1) / divisor;
}

// A quotient is a multiplication and a shift, since a GPU has no divide instruction and a CPU's is
// slow.
template <class Index>
class Divider {
 public:
  Divider() = default;
  explicit Divider(Index divisor) : divisor_(divisor) {
    if (divisor <= 1) return;
    const auto wide = static_cast<Product>(divisor);
    shift_ = std::bit_width(static_cast<Bits>(divisor) - 1);
    multiplier_ = static_cast<Bits>((((Product{1} << shift_) - wide) << kBits) / wide + 1);
  }

  FASTPOOL_INLINE Index divisor() const { return divisor_; }

  FASTPOOL_INLINE Index floor(Index dividend) const {
    const auto bits = static_cast<Bits>(dividend);
    const auto high = static_cast<Bits>((Product{bits} * multiplier_) >> kBits);
    return static_cast<Index>((high + bits) >> shift_);
  }

  FASTPOOL_INLINE Index ceil(Index dividend) const { return floor(dividend + (divisor_ - 1)); }

  // Takes the lowest digit off a mixed-radix number.
  FASTPOOL_INLINE Index peel(Index& number) const {
    const Index rest = floor(number);
    const Index digit = number - rest * divisor_;
    number = rest;
    return digit;
  }

 private:
  using Bits = std::make_unsigned_t<Index>;
  using Product = std::conditional_t<sizeof(Index) == sizeof(uint32_t), uint64_t, __uint128_t>;
  static constexpr int kBits = 8 * sizeof(Index);

  Index divisor_ = 1;
  Bits multiplier_ = 0;
  uint32_t shift_ = 0;
};

}  // namespace fastpool
