// The source and the sink of a job, built from a codec that says how elements become values.
//
// A codec has `decode(state, at)` and `encode(state, at)`, which work in place. `at` is the offset
// of the pack in its tensor.
#pragma once

#include "cuda/pack.h"
#include "window/scalar_lanes.h"

namespace fastpool::cuda {

// What one lane of a state is in memory: an element, or a pair of them.
template <class T, class State>
using Stored = std::conditional_t<State::Lanes::kCount == 1, T, uint32_t>;

// `Winner` is the type of the codes that a routed gradient comes with.
template <class T, class S, class Codec, class Winner = uint8_t>
class TensorSource {
 public:
  using State = S;

  explicit TensorSource(const Problem& problem)
      : codec_(problem),
        elements_(static_cast<const T*>(problem.source)),
        winners_(static_cast<const Winner*>(problem.winners)) {}

  template <class Index>
  FASTPOOL_INLINE State load(Index at) const {
    return load_if(true, at);
  }

  // Gives what changes no result, unless `real`. Only the loads depend on it, so that they are
  // predicated and all in flight together.
  template <class Index>
  FASTPOOL_INLINE State load_if(bool real, Index at) const {
    using Lanes = typename State::Lanes;
    Pack<Stored<T, State>, State::kCount> values{};
    Pack<Winner, State::kCount> codes{};
    if (real) {
      values = load_whole<decltype(values)>(elements_ + at);
      if constexpr (State::kRoutes) codes = load_whole<decltype(codes)>(winners_ + at);
    }
    State state = State::starting_at(0);
    FASTPOOL_UNROLL
    for (int i = 0; i < State::kCount; ++i) {
      state.parts[i].value = static_cast<typename Lanes::Value>(values.items[i]);
      if constexpr (State::kRoutes) state.parts[i].code = Lanes::code(codes.items[i]);
    }
    codec_.decode(state, at);
    return real || !State::kIsExtreme ? state : State::starting_at(0);
  }

 private:
  Codec codec_;
  const T* elements_;
  const Winner* winners_;
};

template <class T, class S, class Codec>
class TensorSink {
 public:
  using State = S;
  static constexpr bool kIsScratch = false;

  explicit TensorSink(const Problem& problem)
      : codec_(problem),
        elements_(static_cast<T*>(problem.result)),
        winners_(problem.winners),
        format_(problem.winner_format) {}

  template <class Index>
  FASTPOOL_INLINE void store(Index at, State state) const {
    codec_.encode(state, at);
    Pack<Stored<T, State>, State::kCount> pack;
    FASTPOOL_UNROLL
    for (int i = 0; i < State::kCount; ++i) {
      pack.items[i] = static_cast<Stored<T, State>>(state.parts[i].value);
    }
    store_whole(elements_ + at, pack);
    if constexpr (State::kFindsWinners) {
      if (kPaired || format_ == Winners::kOffset8) {
        store_codes<uint8_t>(state, at);
      } else if (format_ == Winners::kIndex32) {
        store_codes<int32_t>(state, at);
      } else {
        store_codes<int64_t>(state, at);
      }
    }
  }

 private:
  static constexpr bool kPaired = State::Lanes::kCount == 2;

  template <class Winner, class Index>
  FASTPOOL_INLINE void store_codes(const State& state, Index at) const {
    Pack<Winner, State::kElements> pack;
    FASTPOOL_UNROLL
    for (int i = 0; i < State::kElements; ++i) {
      pack.items[i] = static_cast<Winner>(kPaired ? state.parts[i / 2].code >> (i % 2 * 16)
                                                  : state.parts[i].code);
    }
    store_whole(static_cast<Winner*>(winners_) + at, pack);
  }

  Codec codec_;
  T* elements_;
  void* winners_;
  Winners format_;
};

struct PlainCodec {
  explicit PlainCodec(const Problem& /*problem*/) {}
  template <class State, class Index>
  FASTPOOL_INLINE void decode(State& /*state*/, Index /*at*/) const {}
  template <class State, class Index>
  FASTPOOL_INLINE void encode(State& /*state*/, Index /*at*/) const {}
};

}  // namespace fastpool::cuda
