// A thread works on a pack of elements whose windows are alike.
#pragma once

#include <algorithm>
#include <bit>

#include "core/base/element.h"
#include "core/cuda/tuning.h"
#include "core/reducers/reducer.h"

namespace fastpool::cuda {

template <size_t kBytes>
constexpr size_t kAccessBytes = std::min<size_t>(kBytes & (0 - kBytes), tuning::kPackBytes);

template <class T, int kCount>
struct alignas(kAccessBytes<sizeof(T) * kCount>) Pack {
  T items[kCount];
};

// Moving plain words makes the compiler keep the access whole, whatever is in them.
template <class Data>
struct [[gnu::may_alias]] alignas(alignof(Data)) Words {
  using Word = Signed<std::min(alignof(Data), sizeof(int32_t))>;
  Word words[sizeof(Data) / sizeof(Word)];  // NOLINT(bugprone-sizeof-expression): may be one
};

template <class Data>
FASTPOOL_INLINE Data load_whole(const void* from) {
  const Words<Data> words = *static_cast<const Words<Data>*>(from);
  return same_bits<Data>(words);
}

template <class Data>
FASTPOOL_INLINE void store_whole(void* to, const Data& data) {
  *static_cast<Words<Data>*>(to) = same_bits<Words<Data>>(data);
}

template <class Void>
Void* advanced(Void* pointer, int64_t elements, size_t element_bytes) {
  using Byte = std::conditional_t<std::is_const_v<Void>, const char, char>;
  return static_cast<Byte*>(pointer) + elements * element_bytes;
}

// Rounds many planes up so that, whatever their size, the next starts a memory sector.
inline int64_t in_whole_sectors(int64_t planes) {
  constexpr int64_t kUnit = tuning::kSectorPlanes;
  return planes < kUnit * kUnit ? planes : ceil_div(planes, kUnit) * kUnit;
}

// A reducer for each element, or pair, of a pack. All take the same tap.
template <class Reducer, int kElementCount>
struct alignas(kAccessBytes<sizeof(Reducer) * kElementCount / Reducer::Lanes::kCount>) States {
  using Lanes = typename Reducer::Lanes;
  static constexpr int kElements = kElementCount;
  static constexpr int kCount = kElements / Lanes::kCount;
  static constexpr bool kFindsWinners = fastpool::kFindsWinners<Reducer>;
  static constexpr bool kRoutes = fastpool::kRoutes<Reducer>;
  static constexpr bool kRounds = kIsFloatSum<Reducer>;
  static constexpr bool kIsIdempotent = Reducer::kIs.idempotent;
  static constexpr bool kIsAdditive = Reducer::kIs.additive;

  Reducer parts[kCount];

  template <class Make>
  static FASTPOOL_INLINE States generate(Make make) {
    States states;
    FASTPOOL_UNROLL
    for (int i = 0; i < kCount; ++i) states.parts[i] = make(i);
    return states;
  }

  static FASTPOOL_INLINE States none() {
    return generate([](int /*part*/) { return Reducer::none(); });
  }

  // As `none`, but if no element beats the lowest value, the winner is `code`.
  template <class Index>
  static FASTPOOL_INLINE States starting_at(Index code) {
    Reducer start = Reducer::none();
    if constexpr (kFindsWinners) start.code = Lanes::code(code);
    return generate([&](int /*part*/) { return start; });
  }

  template <class Index>
  static FASTPOOL_INLINE States from(const States& next, Index code) {
    return generate([&](int i) { return Reducer::from(next.parts[i], tap(code)); });
  }

  template <class Index>
  FASTPOOL_INLINE void take(const States& next, Index code) {
    FASTPOOL_UNROLL
    for (int i = 0; i < kCount; ++i) parts[i].take(next.parts[i], tap(code));
  }

  template <class Index>
  FASTPOOL_INLINE void begin_or_take(bool begins, const States& next, Index code) {
    if (begins) {
      *this = from(next, code);
    } else {
      take(next, code);
    }
  }

  template <class Map>
  FASTPOOL_INLINE void map_values(Map map) {
    FASTPOOL_UNROLL
    for (Reducer& part : parts) part.value = map(part.value);
  }

  FASTPOOL_INLINE void merge(const States& other) {
    FASTPOOL_UNROLL
    for (int i = 0; i < kCount; ++i) parts[i].merge(other.parts[i]);
  }

 private:
  template <class Index>
  static FASTPOOL_INLINE Tap<typename Lanes::Code> tap(Index code) {
    return {Lanes::code(code)};
  }
};

}  // namespace fastpool::cuda
