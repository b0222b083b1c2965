// Where passes load and store vectors: tensors, with their conversions, and scratch memory.
//
// A source has `State load(at)`. A sink has `store(at, state, count)`, which must write `count`
// lanes and may write them all if `at <= spill_limit`.
#pragma once

#include <cstring>
#include <limits>
#include <memory>

#include "cpu/simd/lanes.h"
#include "cpu/tuning.h"

namespace fastpool::cpu::CPU_CAPABILITY {

// Loads exactly one `T` for each lane of `S`.
template <class S, class T>
FASTPOOL_INLINE Vectorized<S> load_as(const T* from) {
  if constexpr (sizeof(S) == sizeof(T)) {
    return Vectorized<S>::loadu(from);
  } else if constexpr (kIsHalf<T>) {
    Vectorized<float> wide;
    load_to_float(from, wide);
    return wide;
  } else {
    constexpr size_t kBytes = kLanesOf<S> * sizeof(T);
    using Word = Signed<std::min(kBytes, sizeof(int64_t))>;
    Native<Word> words{};
    FASTPOOL_UNROLL
    for (size_t i = 0; i < kBytes / sizeof(Word); ++i) {
      Word word;
      std::memcpy(&word, from + i * sizeof(Word) / sizeof(T), sizeof(Word));
      words[i] = word;
    }
    return convert<S>(std::bit_cast<Vectorized<T>>(words));
  }
}

// The same for a tensor of `size` elements, which the vector may overhang.
template <class S, class T>
FASTPOOL_INLINE Vectorized<S> load_within(const T* tensor, int64_t size, int64_t at) {
  if (at + kLanesOf<S> <= size) return load_as<S>(tensor + at);
  std::array<T, kLanesOf<S>> rest{};
  std::copy(tensor + at, tensor + size, rest.begin());
  return load_as<S>(rest.data());
}

template <class Packed>
[[gnu::cold, gnu::noinline]] void store_some(void* to, Packed packed, size_t bytes) {
  std::memcpy(to, &packed, bytes);
}

// Stores one `T` for each lane: for all of them, or for the first `count`.
template <class T, class S>
FASTPOOL_INLINE void store_as(T* to, Vectorized<S> lanes, bool all, int64_t count) {
  const auto packed = [&]() FASTPOOL_INLINE_LAMBDA {
    if constexpr (sizeof(S) == sizeof(T)) {
      return lanes;
    } else if constexpr (kIsHalf<T>) {
      return Vectorized<T>(convert<T>(lanes));
    } else if constexpr (sizeof(T) < sizeof(S)) {
      return narrow<T>(lanes);
    } else {
      return std::array{widen<0>(lanes), widen<1>(lanes)};
    }
  }();
  if (!all) [[unlikely]] {
    store_some(to, packed, count * sizeof(T));
  } else if constexpr (sizeof(T) > sizeof(S)) {
    packed[0].store(to);
    packed[1].store(to + kLanesOf<T>);
  } else {
    using Stored [[gnu::vector_size(kLanesOf<S> * sizeof(T)), gnu::aligned(1), gnu::may_alias]] =
        uint8_t;
    const auto bytes = std::bit_cast<Native<uint8_t>>(packed);
    *reinterpret_cast<Stored*>(to) = *reinterpret_cast<const Stored*>(&bytes);
  }
}

constexpr int64_t kAlwaysSpill = std::numeric_limits<int64_t>::max();
constexpr int64_t kNeverSpill = -1;

template <int kCount>
struct Spill {
  int64_t spill_limit = kAlwaysSpill;
  FASTPOOL_INLINE bool stores_all(int64_t at, int64_t count) const {
    return count >= kCount || at <= spill_limit;
  }
};

// A pass may load this many elements before or after its source, and drops what it gets there.
template <class State>
constexpr int64_t kMargin = tuning::kLongestShift + int64_t{4} * kLanes<State>;

// States between passes.
template <class S>
struct Scratch : Spill<kLanes<S>> {
  using State = S;
  using L = typename State::Lanes;
  static constexpr bool kIsScratch = true;
  typename L::Scalar* values = nullptr;
  typename L::Bits* codes = nullptr;

  FASTPOOL_INLINE State load(int64_t at) const {
    State state;
    state.value = L::Value::loadu(values + at);
    if constexpr (State::kHasCode) state.code = L::Code::loadu(codes + at);
    return state;
  }

  FASTPOOL_INLINE void store(int64_t at, const State& state, int64_t count) const {
    const bool all = this->stores_all(at, count);
    store_as(values + at, state.value, all, count);
    if constexpr (State::kHasCode) store_as(codes + at, state.code, all, count);
  }
};

template <class State>
class Buffer {
  using L = typename State::Lanes;

 public:
  // Forgets what it held.
  Scratch<State> with_room(int64_t count) {
    const int64_t vectors = ceil_div<int64_t>(count + 2 * kMargin<State>, kLanes<State>);
    if (vectors > vectors_) {
      vectors_ = vectors;
      storage_ = std::make_unique_for_overwrite<Slot[]>(vectors * (State::kHasCode ? 2 : 1));
    }
    Scratch<State> scratch;
    scratch.values = reinterpret_cast<typename L::Scalar*>(storage_.get()) + kMargin<State>;
    if constexpr (State::kHasCode) {
      scratch.codes = reinterpret_cast<typename L::Bits*>(&storage_[vectors_]) + kMargin<State>;
    }
    return scratch;
  }

 private:
  struct alignas(kVectorBytes) Slot {
    std::array<std::byte, kVectorBytes> bytes;
  };
  std::unique_ptr<Slot[]> storage_;
  int64_t vectors_ = 0;
};

// Covers `width` elements with vectors, stepping the last one back so that it ends with them.
// Only a width below one vector overhangs.
template <int kCount, class Function>
FASTPOOL_INLINE void for_each_vector(int64_t width, Function function) {
  const int64_t last = std::max<int64_t>(width - kCount, 0);
  for (int64_t at = 0;; at = std::min(at + kCount, last)) {
    function(at);
    if (at == last) break;
  }
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
