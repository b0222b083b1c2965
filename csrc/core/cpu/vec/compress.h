// Moves some lanes to the start of a vector, which at::vec cannot do.
#pragma once

#include "core/cpu/vec/memory.h"

namespace fastpool::cpu::CPU_CAPABILITY {

// Keeps the 32-bit lanes that are zero in `dropped`, whose others are all ones.
class Compression {
 public:
  template <class Mask>
  FASTPOOL_INLINE explicit Compression(Mask dropped)
      : kept_(std::bit_cast<Vectorized<float>>(dropped).zero_mask()) {
#ifndef CPU_CAPABILITY_AVX512
    order_ = load_as<int32_t>(kOrders[kept_].data());
#endif
  }

  FASTPOOL_INLINE int count() const { return std::popcount(kept_); }

  // The lanes past `count()` hold anything.
  template <class Vector>
  FASTPOOL_INLINE Vectorized<int32_t> of(Vector vector) const {
    const auto lanes = std::bit_cast<Vectorized<int32_t>>(vector);
#ifdef CPU_CAPABILITY_AVX512
    return _mm512_mask_compress_epi32(lanes, static_cast<__mmask16>(kept_), lanes);
#else
    return permuted<1>(lanes, lanes, order_);
#endif
  }

 private:
  unsigned kept_;
#ifndef CPU_CAPABILITY_AVX512
  static constexpr auto kOrders = [] {
    std::array<std::array<uint8_t, kLanesOf<int32_t>>, 1 << kLanesOf<int32_t>> orders{};
    for (unsigned kept = 0; kept < orders.size(); ++kept) {
      for (unsigned left = kept, i = 0; left != 0; left &= left - 1) {
        orders[kept][i++] = std::countr_zero(left);
      }
    }
    return orders;
  }();
  Vectorized<int32_t> order_;
#endif
};

}  // namespace fastpool::cpu::CPU_CAPABILITY
