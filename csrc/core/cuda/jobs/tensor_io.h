// The source and the sink of a job, built from an access and a codec.
#pragma once

#include "core/cuda/device/access.h"
#include "core/cuda/device/grid.h"
#include "core/cuda/device/halves.h"
#include "core/reducers/scalar_lanes.h"
#include "core/window/winners.h"

namespace fastpool::cuda {

// Where a codec meets a pack.
template <class Index, class Count>
struct Site {
  Index at;  // in a dense tensor, and zero unless `real`
  bool real;
  Count count;  // at a window: the product of the codec's `count` on each axis
};

// One of a problem's dense tensors, with the shape of the source of a call in the direction `to`.
template <class Access, class Void>
auto dense_tensor(const Problem& problem, Direction to, Void* elements, size_t element_bytes) {
  return typename Access::template Tensor<Void>(problem, elements, element_bytes,
                                                Strides::dense(problem.geometry, to));
}

template <class Access, class Void>
auto result_like(const Problem& problem, Void* elements, size_t element_bytes) {
  const bool forward = problem.direction == Direction::kForward;
  return dense_tensor<Access>(problem, forward ? Direction::kBackward : Direction::kForward,
                              elements, element_bytes);
}

// A codec says how elements become values and back, in place. Others override parts of this one.
struct PlainCodec {
  // Whether a zero decodes to zero.
  static constexpr bool kKeepsZeroNeutral = true;
  // If so it has `enter(plane, channel)`, and serves only what `in_channel` gives.
  static constexpr bool kNeedsChannel = false;

  explicit PlainCodec(const Problem& /*problem*/) {}
  template <class Index>
  FASTPOOL_INLINE int count(const Axis<Index>& /*axis*/, Index /*window*/) const {
    return 1;
  }
  template <class State, class AnySite>
  FASTPOOL_INLINE void decode(State& /*state*/, const AnySite& /*site*/) const {}
  template <class State, class AnySite>
  FASTPOOL_INLINE void encode(State& /*state*/, const AnySite& /*site*/) const {}
};

// `Winner` is the type of the codes that a routed gradient comes with.
template <class T, class S, class Access, class Codec, class Winner = uint8_t>
class TensorSource {
 public:
  using State = S;
  static constexpr int kAccesses = Access::kElements / Access::kChannels;
  static constexpr bool kNeedsChannel = Codec::kNeedsChannel;
  static constexpr bool kHasIndices = sizeof(Winner) > 1;
  // Fractional windows differ in each plane.
  static constexpr bool kMayBeFractional = Access::kElements == 1 && !kNeedsChannel &&
                                           !std::is_integral_v<T> &&
                                           (State::kIsIdempotent || State::kRoutes);

  explicit TensorSource(const Problem& problem)
      : codec(problem),
        elements_(problem, problem.source, sizeof(T), problem.source_strides()),
        winners_(dense_tensor<Access, const void>(problem, problem.direction,
                                                  State::kRoutes ? problem.winners : nullptr,
                                                  sizeof(Winner))) {}

  // Gives what changes no result, unless `real`.
  template <class Index, class Count = int>
  FASTPOOL_INLINE State load(Step<Index> at, bool real = true, Count count = 1) const {
    using Lanes = typename State::Lanes;
    const auto values = elements_.template load<T>(at.strided, real);
    State state = State::starting_at(0);
    FASTPOOL_UNROLL
    for (int i = 0; i < State::kCount; ++i) {
      if constexpr (Lanes::kCount == 2) {
        state.parts[i].value = values.pair(i);
      } else {
        state.parts[i].value = values[i];
      }
    }
    if constexpr (State::kRoutes) {
      const auto codes = winners_.template load<Winner>(at.dense, real);
      FASTPOOL_UNROLL
      for (int i = 0; i < State::kCount; ++i) state.parts[i].code = Lanes::code(codes[i]);
    }
    codec.decode(state, Site<Index, Count>{real ? at.dense : 0, real, count});
    return real || (State::kIsAdditive && Codec::kKeepsZeroNeutral) ? state : State::starting_at(0);
  }

  Codec codec;

 private:
  typename Access::template Tensor<const void> elements_, winners_;
};

template <class T, class S, class Access, class Codec>
class TensorSink {
 public:
  using State = S;
  static constexpr int kChannels = Access::kChannels;
  static constexpr bool kNeedsChannel = Codec::kNeedsChannel;

  explicit TensorSink(const Problem& problem)
      : codec(problem),
        elements_(result_like<Access>(problem, problem.result, sizeof(T))),
        winners_(result_like<Access>(problem, State::kFindsWinners ? problem.winners : nullptr,
                                     size_of(problem.winner_format))),
        format_(problem.winner_format) {}

  template <class Index, class Count = int>
  FASTPOOL_INLINE void store(Index at, State state, bool real = true, Count count = 1) const {
    codec.encode(state, Site<Index, Count>{real ? at : 0, real, count});
    elements_.store(at, real, as_elements<T>(state));
    if constexpr (State::kFindsWinners) {
      // A fusion has one job for inference and training.
      if (kNeedsChannel && format_ == Winners::kNone) return;
      if (kPaired || format_ == Winners::kOffset8) {
        store_codes<uint8_t>(state, at, real);
      } else if (format_ == Winners::kIndex32) {
        store_codes<int32_t>(state, at, real);
      } else {
        store_codes<int64_t>(state, at, real);
      }
    }
  }

  Codec codec;

 private:
  static constexpr bool kPaired = State::Lanes::kCount == 2;

  template <class Winner, class Index>
  FASTPOOL_INLINE void store_codes(const State& state, Index at, bool real) const {
    Pack<Winner, State::kElements> pack;
    FASTPOOL_UNROLL
    for (int i = 0; i < State::kElements; ++i) {
      pack.items[i] = static_cast<Winner>(kPaired ? state.parts[i / 2].code >> (i % 2 * 16)
                                                  : state.parts[i].code);
    }
    winners_.store(at, real, pack);
  }

  typename Access::template Tensor<void> elements_, winners_;
  Winners format_;
};

}  // namespace fastpool::cuda
