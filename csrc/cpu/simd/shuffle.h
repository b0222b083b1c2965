// The moves between lanes that at::vec has for some types only, for every type and width.
#pragma once

#include <array>
#include <bit>
#include <utility>

#include "cpu/shuffle_order.h"
#include "cpu/simd/vector.h"
#include "window/element.h"

namespace fastpool::cpu::CPU_CAPABILITY {

constexpr int kVectorBytes = sizeof(Vectorized<float>);

template <class T>
constexpr int kLanesOf = kVectorBytes / static_cast<int>(sizeof(T));

// The compiler's own vector, whose shuffles it turns into the best instructions that it has.
template <class T>
using Native [[gnu::vector_size(kVectorBytes)]] = T;

// Lane i of the result is lane `kPick(i)` of `a` and `b` laid end to end, taken as lanes of `T`.
template <class T, auto kPick, class Vector>
FASTPOOL_INLINE Vector shuffle(Vector a, Vector b) {
  using Bits = std::conditional_t<sizeof(T) == sizeof(float), float, Signed<sizeof(T)>>;
  const auto x = std::bit_cast<Native<Bits>>(a);
  const auto y = std::bit_cast<Native<Bits>>(b);
  return [&]<int... kLane>(std::integer_sequence<int, kLane...>) FASTPOOL_INLINE_LAMBDA {
#ifdef __clang__
    return std::bit_cast<Vector>(__builtin_shufflevector(x, y, kPick(kLane)...));
#else
    return std::bit_cast<Vector>(
        __builtin_shuffle(x, y, Native<Signed<sizeof(T)>>{kPick(kLane)...}));
#endif
  }(std::make_integer_sequence<int, kLanesOf<T>>{});
}

template <class T>
struct Picks {
  static constexpr int kLanes = kLanesOf<T>;
  static constexpr int kBlock = kBlockBytes / static_cast<int>(sizeof(T));

  static constexpr int first(int /*lane*/) { return 0; }
  template <int kParity>
  static constexpr int unzip(int lane) {
    return 2 * unzipped_place(lane, kLanes, sizeof(T)) + kParity;
  }
  static constexpr int sort_unzipped(int place) {
    int lane = 0;
    while (unzipped_place(lane, kLanes, sizeof(T)) != place) ++lane;
    return lane;
  }
  template <int kHalf>
  static constexpr int zip(int lane) {
    return lane % 2 * kLanes + kHalf * kLanes / 2 + lane / 2;
  }
  template <int kHalf>
  static constexpr int zip_blocks(int lane) {
    return lane % 2 * kLanes + lane / kBlock * kBlock + kHalf * kBlock / 2 + lane % kBlock / 2;
  }
  template <int kGroup, int kParity>
  static constexpr int swap_groups(int lane) {
    return lane / kGroup % 2 * (kLanes - kGroup) + lane + kParity * kGroup;
  }
  template <int kRatio>
  static constexpr int narrow(int lane) {
    return lane * kRatio % kLanes;
  }
};

template <class T>
FASTPOOL_INLINE Vectorized<T> broadcast_first(Vectorized<T> a) {
  return shuffle<T, Picks<T>::first>(a, a);
}

// The even or the odd elements, in the order of shuffle_order.h.
template <int kParity, class T>
FASTPOOL_INLINE Vectorized<T> unzip(Vectorized<T> a, Vectorized<T> b) {
  return shuffle<T, Picks<T>::template unzip<kParity>>(a, b);
}

template <class T>
FASTPOOL_INLINE Vectorized<T> sort_unzipped(Vectorized<T> a) {
  return shuffle<int64_t, Picks<int64_t>::sort_unzipped>(a, a);
}

// The first or the second half of a0 b0 a1 b1 ...
template <int kHalf, class T>
FASTPOOL_INLINE Vectorized<T> zip(Vectorized<T> a, Vectorized<T> b) {
  return shuffle<T, Picks<T>::template zip<kHalf>>(a, b);
}

// Each lane cut down to a `To`, all at the start of the vector.
template <class To, class T>
FASTPOOL_INLINE Vectorized<T> narrow(Vectorized<T> a) {
  return shuffle<To, Picks<To>::template narrow<sizeof(T) / sizeof(To)>>(a, a);
}

// The first or the second half of the lanes in twice the width.
template <int kHalf, class T>
FASTPOOL_INLINE Vectorized<T> widen(Vectorized<T> a) {
  return zip<kHalf>(a, a < Vectorized<T>(0));
}

template <class T>
using Square = std::array<Vectorized<T>, kLanesOf<T>>;

template <class T, int kGroup = Picks<T>::kBlock>
FASTPOOL_INLINE void transpose_blocks(Square<T>& rows) {
  if constexpr (kGroup < kLanesOf<T>) {
    FASTPOOL_UNROLL
    for (int pair = 0; pair < kLanesOf<T> / 2; ++pair) {
      const int row = pair / kGroup * 2 * kGroup + pair % kGroup;
      const Vectorized<T> a = rows[row];
      const Vectorized<T> b = rows[row + kGroup];
      rows[row] = shuffle<T, Picks<T>::template swap_groups<kGroup, 0>>(a, b);
      rows[row + kGroup] = shuffle<T, Picks<T>::template swap_groups<kGroup, 1>>(a, b);
    }
    transpose_blocks<T, 2 * kGroup>(rows);
  }
}

// Transposes the square in each block, by as many perfect shuffles as its side has bits.
template <class T, int kSide = Picks<T>::kBlock>
FASTPOOL_INLINE void transpose_within_blocks(Square<T>& rows) {
  if constexpr (kSide > 1) {
    constexpr int kHalf = Picks<T>::kBlock / 2;
    const Square<T> before = rows;
    FASTPOOL_UNROLL
    for (int pair = 0; pair < kLanesOf<T> / 2; ++pair) {
      const int row = pair / kHalf * 2 * kHalf + pair % kHalf;
      const Vectorized<T> a = before[row];
      const Vectorized<T> b = before[row + kHalf];
      rows[2 * pair] = shuffle<T, Picks<T>::template zip_blocks<0>>(a, b);
      rows[2 * pair + 1] = shuffle<T, Picks<T>::template zip_blocks<1>>(a, b);
    }
    transpose_within_blocks<T, kSide / 2>(rows);
  }
}

template <class T>
FASTPOOL_INLINE void transpose(Square<T>& rows) {
  transpose_within_blocks<T>(rows);
  transpose_blocks<T>(rows);
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
