// The source and the sink of a job, built from a codec that says how elements become states.
//
// A codec has the types `State` and `Element`, and `decode(value)` or `encode(value)` or both.
#pragma once

#include "core/cpu/vec/memory.h"

namespace fastpool::cpu::CPU_CAPABILITY {

template <class Codec>
class TensorSource {
 public:
  using State = typename Codec::State;
  static constexpr bool kIsScratch = false;

  explicit TensorSource(const Problem& problem)
      : codec_(problem),
        elements_(static_cast<const typename Codec::Element*>(problem.source)),
        offsets_(static_cast<const uint8_t*>(problem.winners)),
        size_(problem.geometry.source_count(problem.direction)),
        offset_count_(size_) {}

  // Makes `at` the offset of `element`, in memory that ends at the offset `size`.
  void move_to(const void* element, int64_t at, int64_t size) {
    const uintptr_t first = reinterpret_cast<uintptr_t>(element) - at * sizeof(*elements_);
    ahead_ += first - reinterpret_cast<uintptr_t>(elements_);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): no element need lie at the offset 0
    elements_ = reinterpret_cast<decltype(elements_)>(first);
    size_ = size;
  }

  FASTPOOL_INLINE State load(int64_t at) const {
    return assemble([&]<class S>(const auto* tensor, int64_t /*size*/)
                        FASTPOOL_INLINE_LAMBDA { return load_as<S>(tensor + at); });
  }

  // For a steady stream: asks for what lies some way past `kVectors` vectors at `at`.
  template <int kVectors>
  FASTPOOL_INLINE void fetch_ahead(int64_t at) const {
    constexpr int kBytes = sizeof(*elements_);
    prefetch<kVectors * kLanes<State> * kBytes>(ahead_ + at * kBytes);
  }

  // What lies ahead must be this tile's, which may hold only `run` of every `pitch` elements.
  void aim_ahead(int64_t run, int64_t pitch, int64_t distance = tuning::kStreamAheadBytes) {
    constexpr int64_t kBytes = sizeof(*elements_);
    const int64_t bytes =
        run >= pitch ? distance : ceil_div(distance, run * kBytes) * pitch * kBytes;
    ahead_ = reinterpret_cast<uintptr_t>(elements_) + bytes;
  }

  FASTPOOL_INLINE State load_within(int64_t at, int64_t count) const {
    return assemble([&]<class S>(const auto* tensor, int64_t size) FASTPOOL_INLINE_LAMBDA {
      return CPU_CAPABILITY::load_within<S>(tensor, size, at, count);
    });
  }

 private:
  using L = typename State::Lanes;

  template <class Load>
  FASTPOOL_INLINE State assemble(Load load) const {
    State state;
    state.value = codec_.decode(load.template operator()<typename L::Scalar>(elements_, size_));
    if constexpr (kRoutes<State>) {
      state.code = load.template operator()<typename L::Bits>(offsets_, offset_count_);
    } else if constexpr (State::kIs.coded) {
      state.code = L::code(0);
    } else if constexpr (kHasSecond<State>) {
      second_of(state) = state.value;
    }
    return state;
  }

  Codec codec_;
  const typename Codec::Element* elements_;
  const uint8_t* offsets_;
  int64_t size_;
  int64_t offset_count_;  // they stay in their own tensor when the elements move
  uintptr_t ahead_ = 0;
};

template <class Codec>
class TensorSink : public Spill<kLanes<typename Codec::State>> {
 public:
  using State = typename Codec::State;
  static constexpr bool kIsScratch = false;

  explicit TensorSink(const Problem& problem)
      : codec_(problem),
        elements_(static_cast<typename Codec::Element*>(problem.result)),
        winners_(problem.winners),
        format_(problem.winner_format) {}

  FASTPOOL_INLINE void store(int64_t at, const State& state, int64_t count) const {
    const bool all = this->stores_all(at, count);
    prefetch<1>(reinterpret_cast<uintptr_t>(elements_ + at) + tuning::kStreamAheadBytes);
    store_as(elements_ + at, codec_.encode(state.value), all, count);
    if constexpr (kFindsWinners<State>) {
      constexpr bool kHoldsIndices = sizeof(typename State::Lanes::Bits) >= sizeof(int32_t);
      if (!kHoldsIndices || format_ == Winners::kOffset8) [[likely]] {
        store_as(static_cast<uint8_t*>(winners_) + at, state.code, all, count);
      } else if constexpr (kHoldsIndices) {
        format_ == Winners::kIndex32
            ? store_as(static_cast<int32_t*>(winners_) + at, state.code, all, count)
            : store_as(static_cast<int64_t*>(winners_) + at, state.code, all, count);
      }
    }
  }

  FASTPOOL_INLINE void fill(int64_t at, const State& state, int64_t count) const {
    fill_as(elements_ + at, codec_.encode(state.value), this->stores_all(at, count), count);
  }

  void repeat(int64_t at, int64_t width, int64_t step, int64_t copies) const {
    repeat_row(elements_ + at, width, step, copies);
  }

 private:
  Codec codec_;
  typename Codec::Element* elements_;
  void* winners_;
  Winners format_;
};

// Elements as they are, by default in 32 bits or more.
template <template <class> class Reducer, class T, class Scalar = Wide<T>>
struct PlainCodec {
  using Element = T;
  using State = Reducer<VectorLanes<Scalar>>;
  using Value = Vectorized<Scalar>;

  explicit PlainCodec(const Problem& /*problem*/) {}
  FASTPOOL_INLINE Value decode(Value value) const { return value; }
  FASTPOOL_INLINE Value encode(Value value) const { return value; }
};

}  // namespace fastpool::cpu::CPU_CAPABILITY
