// Where passes load and store vectors: tensors, with their conversions, and scratch memory.
//
// A source has `State load(at)` and `fetch_ahead`. A sink has `store(at, state, count)`, which must
// write `count` lanes and may write them all if `at <= spill_limit`, and, for states of one vector,
// `fill` and `repeat`.
#pragma once

#include <cstring>
#include <limits>

#include "core/cpu/relayout/repeat.h"
#include "core/cpu/runtime/bytes.h"
#include "core/cpu/tuning.h"
#include "core/cpu/vec/lanes.h"

namespace fastpool::cpu::CPU_CAPABILITY {

// Loads exactly one `T` for each lane of `S`. at::vec widens most integers a lane at a time.
template <class S, class T>
FASTPOOL_INLINE Vectorized<S> load_as(const T* from) {
  if constexpr (sizeof(S) == sizeof(T)) {
    return Vectorized<S>::loadu(from);
#ifdef CPU_CAPABILITY_AVX2
  } else if constexpr (std::is_same_v<T, c10::BFloat16>) {
    // The load itself fills both blocks, so one cheap shuffle replaces a widening and a shift.
    const auto both =
        _mm256_broadcastsi128_si256(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
    const auto high_halves = _mm256_setr_epi16(-1, 0x100, -1, 0x302, -1, 0x504, -1, 0x706, -1,
                                               0x908, -1, 0xB0A, -1, 0xD0C, -1, 0xF0E);
    return _mm256_castsi256_ps(_mm256_shuffle_epi8(both, high_halves));
  } else if constexpr (std::is_same_v<T, uint8_t> && sizeof(S) == 2) {
    return _mm256_cvtepu8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  } else if constexpr (std::is_same_v<T, uint8_t> && sizeof(S) == 4) {
    return _mm256_cvtepu8_epi32(_mm_loadu_si64(from));
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return _mm256_cvtepu8_epi64(_mm_loadu_si32(from));
  } else if constexpr (std::is_same_v<T, int8_t>) {
    return _mm256_cvtepi8_epi32(_mm_loadu_si64(from));
  } else if constexpr (std::is_same_v<T, int16_t>) {
    return _mm256_cvtepi16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
#endif
#ifdef CPU_CAPABILITY_AVX512
  } else if constexpr (std::is_same_v<T, c10::BFloat16>) {
    const auto halves =
        _mm512_castsi256_si512(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
    const auto places = _mm512_slli_epi32(Vectorized<int32_t>::arange(0, 1), 16);
    return _mm512_castsi512_ps(_mm512_maskz_permutexvar_epi16(0xAAAAAAAA, places, halves));
  } else if constexpr (std::is_same_v<T, uint8_t> && sizeof(S) == 4) {
    return _mm512_cvtepu8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  } else if constexpr (std::is_same_v<T, uint8_t> && sizeof(S) == 2) {
    return _mm512_cvtepu8_epi16(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
  } else if constexpr (std::is_same_v<T, uint8_t>) {
    return _mm512_cvtepu8_epi64(_mm_loadu_si64(from));
  } else if constexpr (std::is_same_v<T, int8_t>) {
    return _mm512_cvtepi8_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from)));
  } else if constexpr (std::is_same_v<T, int16_t>) {
    return _mm512_cvtepi16_epi32(_mm256_loadu_si256(reinterpret_cast<const __m256i*>(from)));
#endif
  } else if constexpr (kIsHalf<T>) {
    Vectorized<float> wide;
    load_to_float(from, wide);
    return wide;
  } else {
    constexpr size_t kBytes = kLanesOf<S> * sizeof(T);
    using Word = Signed<std::min(kBytes, sizeof(int64_t))>;
    Native<Word> words{};
    unrolled<kBytes / sizeof(Word)>([&](int i) FASTPOOL_INLINE_LAMBDA {
      Word word;
      std::memcpy(&word, reinterpret_cast<const char*>(from) + i * sizeof(Word), sizeof(Word));
      words[i] = word;
    });
    return convert<S>(std::bit_cast<Vectorized<T>>(words));
  }
}

// The same for a tensor of `size` elements, which the vector may overhang after `count` of them.
template <class S, class T>
FASTPOOL_INLINE Vectorized<S> load_within(const T* tensor, int64_t size, int64_t at,
                                          int64_t count) {
  if (count >= kLanesOf<S> || at + kLanesOf<S> <= size) [[likely]]
    return load_as<S>(tensor + at);
  std::array<T, kLanesOf<S>> rest{};
  std::copy(tensor + at, tensor + size, rest.begin());
  return load_as<S>(rest.data());
}

#ifdef CPU_CAPABILITY_AVX512
template <class Packed>
FASTPOOL_INLINE void store_some(void* to, Packed packed, size_t bytes) {
  const uint64_t mask = bytes < kVectorBytes ? (uint64_t{1} << bytes) - 1 : ~uint64_t{0};
  _mm512_mask_storeu_epi8(to, mask, std::bit_cast<__m512i>(packed));
}
#else
template <class Packed>
[[gnu::cold, gnu::noinline]] void store_some(void* to, Packed packed, size_t bytes) {
  std::memcpy(to, &packed, bytes);
}
#endif

// Rounds each lane's high half to nearest even, in half the instructions of at::vec's conversion.
// That needs the low half of a NaN to be zero, as it is in any sum or product of bfloat16 values.
FASTPOOL_INLINE Native<uint32_t> round_to_bfloat16(Vectorized<float> lanes) {
  const auto bits = std::bit_cast<Native<uint32_t>>(lanes);
  return bits + 0x7FFF + ((bits >> 16) & 1);
}

// One `T` for each lane, at the start of a vector.
template <class T, class S>
FASTPOOL_INLINE auto pack_as(Vectorized<S> lanes) {
  if constexpr (sizeof(S) == sizeof(T)) {
    return lanes;
  } else if constexpr (std::is_same_v<T, c10::BFloat16>) {
    return pieces_of<int16_t, 1>(std::bit_cast<Vectorized<float>>(round_to_bfloat16(lanes)));
  } else if constexpr (kIsHalf<T>) {
    return Vectorized<T>(convert<T>(lanes));
  } else {
    return pieces_of<T>(lanes);
  }
}

// Stores `kCount` packed elements, or only the first `count`.
template <int kCount, class T, class Packed>
FASTPOOL_INLINE void store_packed(T* to, Packed packed, bool all, int64_t count) {
  if (!all) [[unlikely]] {
    return store_some(to, packed, count * sizeof(T));
  }
  using Stored [[gnu::vector_size(kCount * sizeof(T)), gnu::aligned(1), gnu::may_alias]] = uint8_t;
  const auto bytes = std::bit_cast<Native<uint8_t>>(packed);
  *reinterpret_cast<Stored*>(to) = *reinterpret_cast<const Stored*>(&bytes);
}

template <class T, class S>
FASTPOOL_INLINE void store_as(T* to, Vectorized<S> lanes, bool all, int64_t count) {
  if constexpr (sizeof(T) <= sizeof(S)) {
    store_packed<kLanesOf<S>>(to, pack_as<T>(lanes), all, count);
  } else {
    constexpr int64_t kHalf = kLanesOf<T>;
    static_assert(2 * kHalf == kLanesOf<S>);
    store_packed<kHalf>(to, widen<0>(lanes), all, std::min(count, kHalf));
    store_packed<kHalf>(to + kHalf, widen<1>(lanes), all, std::max<int64_t>(count - kHalf, 0));
  }
}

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

// Stores `count` copies of the first lane.
template <class T, class S>
FASTPOOL_INLINE void fill_as(T* to, Vectorized<S> lanes, bool all, int64_t count) {
  const auto packed = broadcast_first<T>(pack_as<T>(lanes));
  if (count < kLanesOf<S>) return store_packed<kLanesOf<S>>(to, packed, all, count);
  const auto fill_by = [&]<int kCount>() FASTPOOL_INLINE_LAMBDA {
    for (int64_t at = 0; at < count - kCount; at += kCount)
      store_packed<kCount>(to + at, packed, true, kCount);
    store_packed<kCount>(to + count - kCount, packed, true, kCount);
  };
  count < kLanesOf<T> ? fill_by.template operator()<kLanesOf<S>>()
                      : fill_by.template operator()<kLanesOf<T>>();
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

// A load, in a loop that goes through the source in the order of memory.
template <class Source>
FASTPOOL_INLINE auto stream(const Source& source, int64_t at) {
  source.template fetch_ahead<1>(at);
  return source.load(at);
}

// States between passes.
template <class S>
struct Scratch : Spill<kLanes<S>> {
  using State = S;
  using L = typename State::Lanes;
  static constexpr bool kIsScratch = true;
  typename L::Scalar* values = nullptr;
  typename L::Bits* seconds = nullptr;

  FASTPOOL_INLINE State load(int64_t at) const {
    State state;
    state.value = L::Value::loadu(values + at);
    if constexpr (kHasSecond<State>) second_of(state) = second_of(state).loadu(seconds + at);
    return state;
  }

  // It is in cache already.
  template <int kVectors>
  FASTPOOL_INLINE void fetch_ahead(int64_t /*at*/) const {}

  FASTPOOL_INLINE void store(int64_t at, const State& state, int64_t count) const {
    const bool all = this->stores_all(at, count);
    store_as(values + at, state.value, all, count);
    if constexpr (kHasSecond<State>) store_as(seconds + at, second_of(state), all, count);
  }

  FASTPOOL_INLINE void fill(int64_t at, const State& state, int64_t count) const {
    fill_as(values + at, state.value, this->stores_all(at, count), count);
  }

  void repeat(int64_t at, int64_t width, int64_t step, int64_t copies) const {
    repeat_row(values + at, width, step, copies);
  }
};

template <class State>
class Buffer {
  using L = typename State::Lanes;

 public:
  // Forgets what it held.
  Scratch<State> with_room(int64_t count) {
    const int64_t bytes =
        ceil_div<int64_t>(count + 2 * kMargin<State>, kLanes<State>) * kVectorBytes;
    uint8_t* const start = bytes_.with_room(bytes * (kHasSecond<State> ? 2 : 1));
    Scratch<State> scratch;
    scratch.values = reinterpret_cast<typename L::Scalar*>(start) + kMargin<State>;
    if constexpr (kHasSecond<State>) {
      scratch.seconds = reinterpret_cast<typename L::Bits*>(start + bytes) + kMargin<State>;
    }
    return scratch;
  }

 private:
  Bytes bytes_;
};

}  // namespace fastpool::cpu::CPU_CAPABILITY
