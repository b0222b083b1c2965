// Division of non-negative integers by a value that many threads share.
#pragma once

#include <cstdint>

#include "core/base/portability.h"

namespace fastpool {

template <class Integer>
FASTPOOL_INLINE constexpr Integer ceil_div(Integer dividend, Integer divisor) {
  return (dividend + divisor - 1) / divisor;
}

template <class Index>
class Divider {
 public:
  Divider() = default;
  explicit Divider(Index divisor) : divisor_(divisor) {
    if constexpr (kMultiplies) {
      const auto wide = static_cast<uint64_t>(divisor);
      while ((uint64_t{1} << shift_) < wide) ++shift_;
      multiplier_ = static_cast<uint32_t>((((uint64_t{1} << shift_) - wide) << 32) / wide + 1);
    }
  }

  FASTPOOL_INLINE Index divisor() const { return divisor_; }

  FASTPOOL_INLINE Index floor(Index dividend) const {
    if constexpr (kMultiplies) {
      const auto bits = static_cast<uint32_t>(dividend);
      const auto high = static_cast<uint32_t>((uint64_t{bits} * multiplier_) >> 32);
      return static_cast<Index>((high + bits) >> shift_);
    } else {
      return divisor_ == 1 ? dividend : dividend / divisor_;
    }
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
  // A GPU has no divide instruction, so 32-bit quotients come from a multiply and a shift.
  static constexpr bool kMultiplies = sizeof(Index) == sizeof(uint32_t);

  Index divisor_ = 1;
  uint32_t multiplier_ = 1;
  uint32_t shift_ = 0;
};

}  // namespace fastpool
