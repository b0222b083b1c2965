// The job of max and min, by value or by magnitude: all become a signed max.
#pragma once

#include "cuda/pair_lanes.h"
#include "cuda/plan.h"
#include "cuda/tensor_io.h"

namespace fastpool::cuda {

template <class Lanes>
class MirrorCodec {
 public:
  explicit MirrorCodec(const Problem& problem)
      : mirror_(Mirror::of<typename Lanes::Scalar>(problem)) {
    if constexpr (Lanes::kCount == 2) {
      mirror_ = {Lanes::code(static_cast<uint16_t>(mirror_.keep)),
                 Lanes::code(static_cast<uint16_t>(mirror_.flip))};
    }
  }
  template <class State, class Index>
  FASTPOOL_INLINE void decode(State& state, Index /*at*/) const {
    state.map_values([&](auto value) { return mirror_.decode(value); });
  }
  template <class State, class Index>
  FASTPOOL_INLINE void encode(State& state, Index /*at*/) const {
    state.map_values([&](auto value) { return mirror_.encode(value); });
  }

 private:
  Mirror mirror_;
};

// Narrow integers are widened, so their lowest value must be put back in range.
template <class T, class Index>
struct ExtremeLanes : ScalarLanes<Wide<T>, Index> {
  static FASTPOOL_INLINE Wide<T> lowest() { return lowest_element<T>(); }
};

template <template <class> class Reducer, class T, class Lanes, int kPack>
struct ExtremeIo {
  using State = States<Reducer<Lanes>, kPack>;
  using Source = TensorSource<T, State, MirrorCodec<Lanes>>;
  using Sink = TensorSink<T, State, MirrorCodec<Lanes>>;
};

template <template <class> class Reducer, class T, bool kPairsHalves>
struct ExtremeJob : JobDefaults<T, Direction::kForward> {
  template <int kPack, class Index>
  using Io = ExtremeIo<Reducer, T,
                       std::conditional_t<kPairsHalves && kIsHalf<T> && (kPack > 1), PairLanes<T>,
                                          ExtremeLanes<T, Index>>,
                       kPack>;
  template <int kPack, class Index>
  using Source = typename Io<kPack, Index>::Source;
  template <int kPack, class Index>
  using Sink = typename Io<kPack, Index>::Sink;
  template <int kPack>
  using RowSource = typename ExtremeIo<Reducer, T, ExtremeLanes<T, int32_t>, kPack>::Source;
};

}  // namespace fastpool::cuda
