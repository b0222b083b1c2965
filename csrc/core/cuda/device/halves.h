// Turns results into the elements that are stored. Halves are rounded two at a time.
#pragma once

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

#include "core/cuda/device/pack.h"

namespace fastpool::cuda {

template <class T>
FASTPOOL_INLINE uint32_t rounded_pair(float low, float high) {
#if __CUDA_ARCH__ >= 800
  if constexpr (std::is_same_v<T, c10::Half>) {
    return same_bits<uint32_t>(__floats2half2_rn(low, high));
  } else {
    return same_bits<uint32_t>(__floats2bfloat162_rn(low, high));
  }
#else
  return same_bits<uint32_t>(Pack<T, 2>{{static_cast<T>(low), static_cast<T>(high)}});
#endif
}

template <class T, class State>
FASTPOOL_INLINE Pack<T, State::kElements> as_elements(const State& state) {
  constexpr bool kInPairs = kIsHalf<T> && State::kElements > 1;
  Pack<std::conditional_t<kInPairs, uint32_t, T>, State::kElements / (kInPairs ? 2 : 1)> pack;
  FASTPOOL_UNROLL
  for (int i = 0; i < State::kElements / (kInPairs ? 2 : 1); ++i) {
    if constexpr (!kInPairs) {
      pack.items[i] = static_cast<T>(state.parts[i].value);
    } else if constexpr (State::Lanes::kCount == 2) {
      pack.items[i] = state.parts[i].value;
    } else {
      pack.items[i] = rounded_pair<T>(state.parts[2 * i].value, state.parts[2 * i + 1].value);
    }
  }
  return same_bits<Pack<T, State::kElements>>(pack);
}

}  // namespace fastpool::cuda
