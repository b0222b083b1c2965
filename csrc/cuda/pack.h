// A thread works on a pack of neighbouring channels, which it loads and stores in one access.
#pragma once

#include <algorithm>
#include <bit>

#include "cuda/tuning.h"
#include "window/element.h"
#include "window/reducers.h"

namespace fastpool::cuda {

// Single 8-byte elements already make wide enough loads.
template <class T>
constexpr int kPackElements =
    sizeof(T) == 8 ? 1 : std::min<int>(tuning::kPackBytes / sizeof(T), tuning::kMostPackElements);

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
  Word words[sizeof(Data) / sizeof(Word)];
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

// A reducer for each element, or pair, of a pack. All take the same tap.
template <class Reducer, int kElementCount>
struct alignas(kAccessBytes<sizeof(Reducer) * kElementCount / Reducer::Lanes::kCount>) States {
  using Lanes = typename Reducer::Lanes;
  static constexpr int kElements = kElementCount;
  static constexpr int kCount = kElements / Lanes::kCount;
  static constexpr bool kMerges = Reducer::kMerges;
  static constexpr bool kFindsWinners = Reducer::kHasCode && kMerges;
  static constexpr bool kRoutes = !kMerges;
  // A tap may be taken twice.
  static constexpr bool kIsExtreme = kMerges && !std::is_same_v<Reducer, Sum<Lanes>>;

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

  // Only a routed gradient heeds `range`: see OuterTap.
  template <class Index, class... Range>
  FASTPOOL_INLINE void take(const States& next, Index code, Range... range) {
    FASTPOOL_UNROLL
    for (int i = 0; i < kCount; ++i) parts[i].take(next.parts[i], tap(code, range...));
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
  template <class Index>
  static FASTPOOL_INLINE OuterTap<typename Lanes::Code> tap(Index code, Index range) {
    return {Lanes::code(code), Lanes::code(range)};
  }
};

// States between two launches. Like a tensor's source and sink, it is addressed in elements.
template <class S>
struct Scratch {
  using State = S;
  static constexpr bool kIsScratch = true;
  State* states = nullptr;

  static Scratch allocate(int64_t elements, Device& device) {
    return {static_cast<State*>(device.allocate(elements / State::kElements * sizeof(State)))};
  }
  template <class Index>
  FASTPOOL_INLINE State load(Index at) const {
    return load_whole<State>(place(at));
  }
  template <class Index>
  FASTPOOL_INLINE State load_if(bool real, Index at) const {
    return real ? load(at) : State::none();
  }
  template <class Index>
  FASTPOOL_INLINE void store(Index at, const State& state) const {
    store_whole(place(at), state);
  }

 private:
  template <class Index>
  FASTPOOL_INLINE State* place(Index at) const {
    return states + static_cast<std::make_unsigned_t<Index>>(at) / State::kElements;
  }
};

}  // namespace fastpool::cuda
