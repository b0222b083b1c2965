// The `Lanes` policy of reducers/reducer.h for two halves in one register, with 16-bit codes. It
// serves max and min, which compare halves without widening them.
#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include "core/base/element.h"
#include "core/cuda/device/halves.h"
#include "core/reducers/scalar_lanes.h"

namespace fastpool::cuda {

template <class T>
struct PairLanes {
  using Scalar = T;
  using Value = uint32_t;
  using Code = uint32_t;
  static constexpr int kCount = 2;

  template <class Integer>
  static FASTPOOL_INLINE uint32_t code(Integer value) {
    return static_cast<uint32_t>(value) * 0x10001U;
  }
  static FASTPOOL_INLINE Code last_code() { return ~0U; }
  static FASTPOOL_INLINE Code add_codes(Code a, Code b) { return a + b; }
  static FASTPOOL_INLINE Value lowest() {
    return code(std::is_same_v<T, c10::Half> ? 0xFC00 : 0xFF80);
  }
  static FASTPOOL_INLINE Value select(uint32_t mask, Value a, Value b) {
    return (a & mask) | (b & ~mask);
  }
  static FASTPOOL_INLINE Code select_code(uint32_t mask, Code a, Code b) {
    return select(mask, a, b);
  }

#if __CUDA_ARCH__ >= 800
  using Pair = std::conditional_t<std::is_same_v<T, c10::Half>, __half2, __nv_bfloat162>;

  static FASTPOOL_INLINE uint32_t beats(Value later, Value best) {
    const auto pair = same_bits<Pair>(later);
    return __hgt2_mask(pair, same_bits<Pair>(best)) | __hneu2_mask(pair, pair);
  }
  static FASTPOOL_INLINE Value larger(Value a, Value b) {
    return same_bits<Value>(__hmax2_nan(same_bits<Pair>(a), same_bits<Pair>(b)));
  }
  static FASTPOOL_INLINE Value multiply(Value a, Value b) {
    return same_bits<Value>(__hmul2(same_bits<Pair>(a), same_bits<Pair>(b)));
  }
#else
  static FASTPOOL_INLINE float half(Value pair, int shift) {
    return static_cast<float>(same_bits<T>(static_cast<uint16_t>(pair >> shift)));
  }
  static FASTPOOL_INLINE Value multiply(Value a, Value b) {
    return rounded_pair<T>(half(a, 0) * half(b, 0), half(a, 16) * half(b, 16));
  }
  static FASTPOOL_INLINE uint32_t beats(Value later, Value best) {
    const auto half_mask = [&](int shift) {
      return ScalarLanes<float, int>::beats(half(later, shift), half(best, shift))
                 ? 0xFFFFU << shift
                 : 0;
    };
    return half_mask(0) | half_mask(16);
  }
  static FASTPOOL_INLINE Value larger(Value a, Value b) { return select(beats(b, a), b, a); }
#endif
};

}  // namespace fastpool::cuda
