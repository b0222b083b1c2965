// The job of max and min, by value or by magnitude: all become a signed max.
#pragma once

#include "core/cuda/device/pair_lanes.h"
#include "core/cuda/jobs/job.h"
#include "core/cuda/jobs/tensor_io.h"

namespace fastpool::cuda {

template <class Lanes>
class MirrorCodec : public PlainCodec {
 public:
  explicit MirrorCodec(const Problem& problem)
      : PlainCodec(problem), mirror_(Mirror::of<typename Lanes::Scalar>(problem)) {
    if constexpr (Lanes::kCount == 2) {
      mirror_ = {Lanes::code(static_cast<uint16_t>(mirror_.keep)),
                 Lanes::code(static_cast<uint16_t>(mirror_.flip))};
    }
  }
  template <class State, class AnySite>
  FASTPOOL_INLINE void decode(State& state, const AnySite& /*site*/) const {
    state.map_values([&](auto value) { return mirror_.decode(value); });
  }
  template <class State, class AnySite>
  FASTPOOL_INLINE void encode(State& state, const AnySite& /*site*/) const {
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

template <template <class> class Reducer, class T, class Lanes, class Access>
struct ExtremeIo {
  using State = States<Reducer<Lanes>, Access::kElements>;
  using Source = TensorSource<T, State, Access, MirrorCodec<Lanes>>;
  using Sink = TensorSink<T, State, Access, MirrorCodec<Lanes>>;
};

template <template <class> class Reducer, class T, bool kPairsHalves>
struct ExtremeJob : JobDefaults<T, Direction::kForward> {
  template <class Access, class Index>
  using Lanes = std::conditional_t<kPairsHalves && kIsHalf<T> && (Access::kElements > 1),
                                   PairLanes<T>, ExtremeLanes<T, Index>>;
  template <class Access, class Index>
  using Source = typename ExtremeIo<Reducer, T, Lanes<Access, Index>, Access>::Source;
  template <class Access, class Index>
  using Sink = typename ExtremeIo<Reducer, T, Lanes<Access, Index>, Access>::Sink;
  template <class Access>
  using RowSource = typename ExtremeIo<Reducer, T, ExtremeLanes<T, int32_t>, Access>::Source;
};

}  // namespace fastpool::cuda
