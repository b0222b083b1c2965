// Loads and stores that happen only if `real`. On a GPU they are single predicated instructions:
// given a branch, the compiler repeats the arithmetic of each address inside it.
#pragma once

#include "core/cuda/device/pack.h"

namespace fastpool::cuda {

// One access of `kBytes`, in at least one whole register.
template <size_t kBytes>
struct Bits {
  uint32_t words[ceil_div(kBytes, sizeof(uint32_t))];
};

#ifdef __CUDA_ARCH__
#define FASTPOOL_IF(real, instruction) \
  "{ .reg .pred p; setp.ne.b32 p, " real ", 0; @p " instruction "; }"
#endif

// Gives zeros unless `real`. No kernel writes what it loads with this.
template <size_t kBytes>
FASTPOOL_INLINE Bits<kBytes> load_if(bool real, const void* from) {
  Bits<kBytes> bits{};
#ifdef __CUDA_ARCH__
  uint32_t* const w = bits.words;
  const int flag = real;
  if constexpr (kBytes == 1) {
    asm(FASTPOOL_IF("%1", "ld.global.nc.u8 %0, [%2]") : "+r"(w[0]) : "r"(flag), "l"(from));
  } else if constexpr (kBytes == 2) {
    asm(FASTPOOL_IF("%1", "ld.global.nc.u16 %0, [%2]") : "+r"(w[0]) : "r"(flag), "l"(from));
  } else if constexpr (kBytes == 4) {
    asm(FASTPOOL_IF("%1", "ld.global.nc.u32 %0, [%2]") : "+r"(w[0]) : "r"(flag), "l"(from));
  } else if constexpr (kBytes == 8) {
    asm(FASTPOOL_IF("%2", "ld.global.nc.v2.u32 {%0, %1}, [%3]")
        : "+r"(w[0]), "+r"(w[1])
        : "r"(flag), "l"(from));
  } else {
    FASTPOOL_UNROLL
    for (int i = 0; i < kBytes / sizeof(uint32_t); i += 4) {
      asm(FASTPOOL_IF("%4", "ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%5]")
          : "+r"(w[i]), "+r"(w[i + 1]), "+r"(w[i + 2]), "+r"(w[i + 3])
          : "r"(flag), "l"(static_cast<const uint32_t*>(from) + i));
    }
  }
#else
  if (real) {
    const auto bytes = load_whole<Pack<uint8_t, kBytes>>(from);
    std::memcpy(bits.words, &bytes, kBytes);
  }
#endif
  return bits;
}

// Wider stores are few enough to afford their branch.
template <class T>
FASTPOOL_INLINE void store_if(bool real, T* to, const T& value) {
#ifdef __CUDA_ARCH__
  const int flag = real;
  if constexpr (sizeof(T) <= sizeof(uint32_t)) {
    const uint32_t word = same_bits<std::make_unsigned_t<Signed<sizeof(T)>>>(value);
    if constexpr (sizeof(T) == 1) {
      asm volatile(FASTPOOL_IF("%0", "st.global.u8 [%1], %2")::"r"(flag), "l"(to), "r"(word));
    } else if constexpr (sizeof(T) == 2) {
      asm volatile(FASTPOOL_IF("%0", "st.global.u16 [%1], %2")::"r"(flag), "l"(to), "r"(word));
    } else {
      asm volatile(FASTPOOL_IF("%0", "st.global.u32 [%1], %2")::"r"(flag), "l"(to), "r"(word));
    }
    return;
  }
#endif
  if (real) store_whole(to, value);
}

}  // namespace fastpool::cuda
