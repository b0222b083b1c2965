// Lp norms, forward and backward, with no temporary tensor.
#include "window/lp.h"

#include "cuda/sum_job.h"

namespace fastpool::cuda {
namespace {

template <class T, Direction kTo, class Index>
class LpCodec {
  using Scalar = Wide<T>;

 public:
  explicit LpCodec(const Problem& problem)
      : lp_(problem),
        counts_(problem),
        inputs_(static_cast<const T*>(problem.input)),
        norms_(static_cast<const T*>(problem.output)) {}

  template <class State>
  FASTPOOL_INLINE void decode(State& state, Index at) const {
    if constexpr (kTo == Direction::kForward) {
      state.map_values([&](Scalar input) { return lp_.term(input); });
    } else {
      const Scalar count = counts_.of(at);
      map_with(state, norms_ + at, [&](Scalar gradient, Scalar norm) {
        return lp_.window_slope(gradient, norm, count);
      });
    }
  }

  template <class State>
  FASTPOOL_INLINE void encode(State& state, Index at) const {
    if constexpr (kTo == Direction::kForward) {
      const Scalar count = counts_.of(at);
      state.map_values([&](Scalar sum) { return lp_.norm(sum, count); });
    } else {
      map_with(state, inputs_ + at,
               [&](Scalar slopes, Scalar input) { return lp_.input_gradient(slopes, input); });
    }
  }

 private:
  template <class State, class Map>
  static FASTPOOL_INLINE void map_with(State& state, const T* saved, Map map) {
    const auto pack = load_whole<Pack<T, State::kCount>>(saved);
    FASTPOOL_UNROLL
    for (int i = 0; i < State::kCount; ++i) {
      state.parts[i].value = map(state.parts[i].value, static_cast<Scalar>(pack.items[i]));
    }
  }

  Lp<ScalarLanes<Scalar, Index>> lp_;
  Counts<Scalar, Index> counts_;
  const T* inputs_;
  const T* norms_;
};

template <class T, Direction kTo>
struct LpJob : JobDefaults<T, kTo> {
  static constexpr bool kHasStrips = false;
  static constexpr bool kHasPasses = false;

  template <int kPack, class Index>
  using Source = TensorSource<T, SumState<T, kPack, Index>, LpCodec<T, kTo, Index>>;
  template <int kPack, class Index>
  using Sink = TensorSink<T, SumState<T, kPack, Index>, LpCodec<T, kTo, Index>>;
  template <int kPack>
  using RowSource = Source<kPack, int32_t>;
};

}  // namespace

void lp(const Problem& problem, IndexWidth width, Device& device) {
  for_floating_type(problem.dtype, [&]<class T>() {
    if (problem.direction == Direction::kForward) {
      run_job<LpJob<T, Direction::kForward>>(problem, width, device);
    } else {
      run_job<LpJob<T, Direction::kBackward>>(problem, width, device);
    }
  });
}

}  // namespace fastpool::cuda
