// The moves between lanes that at::vec has for some types only, for every type and width.
#pragma once

#include <array>
#include <bit>
#include <utility>

#include "core/base/element.h"
#include "core/cpu/vec/shuffle_order.h"
#include "core/cpu/vec/unrolled.h"
#include "core/cpu/vec/vector.h"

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

// The same for lanes that are known only at run time, of `a` alone if `kVectors` is 1.
template <int kVectors, class T, class Bits>
FASTPOOL_INLINE Vectorized<T> permuted(Vectorized<T> a, Vectorized<T> b, Vectorized<Bits> lanes) {
  const auto x = std::bit_cast<Native<Bits>>(a);
  const auto y = std::bit_cast<Native<Bits>>(b);
  const auto from = std::bit_cast<Native<Bits>>(lanes);
#ifdef __clang__
  const Native<Bits> first = __builtin_shufflevector(x, from);
  if constexpr (kVectors == 1) return std::bit_cast<Vectorized<T>>(first);
  const Native<Bits> second = __builtin_shufflevector(y, from);
  const Native<Bits> is_first = from < kLanesOf<T>;
  return std::bit_cast<Vectorized<T>>((first & is_first) | (second & ~is_first));
#else
  return std::bit_cast<Vectorized<T>>(kVectors == 1 ? __builtin_shuffle(x, from)
                                                    : __builtin_shuffle(x, y, from));
#endif
}

template <class T>
struct Picks {
  static constexpr int kLanes = kLanesOf<T>;
  static constexpr int kBlock = kBlockBytes / static_cast<int>(sizeof(T));

  static constexpr int first(int /*lane*/) { return 0; }
  static constexpr int alternate(int lane) { return lane % 2 * kLanes + lane; }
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
  template <int kRatio, int kPart>
  static constexpr int pieces_of(int lane) {
    return lane * kRatio % kLanes + kPart;
  }
  template <int kRatio, int kPart>
  static constexpr int pieces_in_blocks(int lane) {
    return lane / kBlock * kBlock + lane * kRatio % kBlock + kPart;
  }
  static constexpr int join_blocks(int lane) { return lane * kBlock % kLanes; }
};

template <class T, class Vector>
FASTPOOL_INLINE Vector broadcast_first(Vector a) {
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

// Piece `kPart` of each lane, a `To` wide, all at the start of the vector.
template <class To, int kPart = 0, class T>
FASTPOOL_INLINE Vectorized<T> pieces_of(Vectorized<T> a) {
  constexpr int kRatio = sizeof(T) / sizeof(To);
  // AVX-512 moves anything wider than a byte between blocks in one step.
  if constexpr (kVectorBytes == 64 && sizeof(To) > 1) {
    return shuffle<To, Picks<To>::template pieces_of<kRatio, kPart>>(a, a);
  }
  using Piece = Signed<kBlockBytes / kRatio>;
  const Vectorized<T> pieces =
      shuffle<To, Picks<To>::template pieces_in_blocks<kRatio, kPart>>(a, a);
  return shuffle<Piece, Picks<Piece>::join_blocks>(pieces, pieces);
}

// The first or the second half of the lanes in twice the width.
template <int kHalf, class T>
FASTPOOL_INLINE Vectorized<T> widen(Vectorized<T> a) {
  return zip<kHalf>(a, a < Vectorized<T>(0));
}

// The rounds of a transposition, on the rows `row(0)`, `row(1)` and so on. Each swaps one bit of a
// row's number with one of a lane's.
template <class T, int kRows, int kDistance, auto kLow, auto kHigh, class Row>
FASTPOOL_INLINE void exchange_rows(Row row) {
  unrolled<kRows / 2>([&](int pair) FASTPOOL_INLINE_LAMBDA {
    const int first = pair / kDistance * 2 * kDistance + pair % kDistance;
    const auto a = row(first);
    const auto b = row(first + kDistance);
    row(first) = shuffle<T, kLow>(a, b);
    row(first + kDistance) = shuffle<T, kHigh>(a, b);
  });
}

// With as many rows as a block has lanes, each block is transposed on its own.
template <class T, int kRows = kLanesOf<T>, int kDistance = kRows / 2, class Row>
FASTPOOL_INLINE void transpose(Row row) {
  using P = Picks<T>;
  if constexpr (kDistance >= P::kBlock) {
    exchange_rows<T, kRows, kDistance, P::template swap_groups<kDistance, 0>,
                  P::template swap_groups<kDistance, 1>>(row);
  } else {
    exchange_rows<T, kRows, kDistance, P::template zip_blocks<0>, P::template zip_blocks<1>>(row);
  }
  if constexpr (kDistance > 1) transpose<T, kRows, kDistance / 2>(row);
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
