// Loops and arrays that GCC keeps in registers.
#pragma once

#include <cstdint>
#include <utility>

#include "core/base/fast_division.h"

namespace fastpool::cpu::CPU_CAPABILITY {

// Calls `function(i)` for each i below `kCount`. Unlike an unrolled loop, this makes the indices
// constant early enough for GCC to keep arrays of vectors in registers.
template <int kCount, class Function>
FASTPOOL_INLINE void unrolled(Function function) {
  [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) FASTPOOL_INLINE_LAMBDA {
    (function(kIndex), ...);
  }(std::make_integer_sequence<int, kCount>{});
}

template <class Item, int kCount>
struct Several {
  Item items[kCount];
  FASTPOOL_INLINE Item& operator[](int i) { return items[i]; }
  FASTPOOL_INLINE const Item& operator[](int i) const { return items[i]; }
};

// `make(0)`, `make(1)` and so on. Default construction would be a loop, and keep them in memory.
template <int kCount, class Make>
FASTPOOL_INLINE auto several(Make make) {
  return [&]<int... kIndex>(std::integer_sequence<int, kIndex...>) FASTPOOL_INLINE_LAMBDA {
    return Several<decltype(make(0)), kCount>{{make(kIndex)...}};
  }(std::make_integer_sequence<int, kCount>{});
}

// The address is a number, because it may lie outside every object.
template <int kBytes>
FASTPOOL_INLINE void prefetch(uintptr_t address) {
  constexpr int kLineBytes = 64;
  unrolled<ceil_div(kBytes, kLineBytes)>([&](uintptr_t line) FASTPOOL_INLINE_LAMBDA {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    __builtin_prefetch(reinterpret_cast<const void*>(address + line * kLineBytes));
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
