// Lp norms, forward and backward, with no temporary tensor.
#include "window/lp.h"

#include "cuda/sum_job.h"

namespace fastpool::cuda {
namespace {

template <class T, Direction kTo, class Access, class Scalar = Wide<T>>
class LpCodec : public CountingCodec<Scalar> {
 public:
  static constexpr bool kKeepsZeroNeutral = false;

  explicit LpCodec(const Problem& problem)
      : CountingCodec<Scalar>(problem),
        lp_(problem),
        inputs_(result_like<Access>(problem, problem.input, sizeof(T))),
        norms_(source_like<Access>(problem, problem.output, sizeof(T))) {}

  template <class State, class AnySite>
  FASTPOOL_INLINE void decode(State& state, const AnySite& site) const {
    if constexpr (kTo == Direction::kForward) {
      state.map_values([&](Scalar input) { return lp_.term(input); });
    } else {
      map_with(state, norms_.template load<T>(site.at, true), [&](Scalar gradient, Scalar norm) {
        return lp_.window_slope(gradient, norm, this->divisor(site.count));
      });
    }
  }

  template <class State, class AnySite>
  FASTPOOL_INLINE void encode(State& state, const AnySite& site) const {
    if constexpr (kTo == Direction::kForward) {
      state.map_values([&](Scalar sum) { return lp_.norm(sum, this->divisor(site.count)); });
    } else {
      map_with(state, inputs_.template load<T>(site.at, true),
               [&](Scalar slopes, Scalar input) { return lp_.input_gradient(slopes, input); });
    }
  }

 private:
  template <class State, class Saved, class Map>
  static FASTPOOL_INLINE void map_with(State& state, const Saved& saved, Map map) {
    FASTPOOL_UNROLL
    for (int i = 0; i < State::kCount; ++i) {
      state.parts[i].value = map(state.parts[i].value, saved[i]);
    }
  }

  Lp<ScalarLanes<Scalar, int32_t>> lp_;
  typename Access::template Tensor<const void> inputs_, norms_;
};

template <class T, Direction kTo>
struct LpJob : JobDefaults<T, kTo> {
  // These unroll many loads, and each would hold a copy of every power's code.
  static constexpr bool kHasStrips = false;
  static constexpr bool kHasTiles = false;

  template <class Access, class Index>
  using Source = TensorSource<T, SumState<T, Access, Index>, Access, LpCodec<T, kTo, Access>>;
  template <class Access, class Index>
  using Sink = TensorSink<T, SumState<T, Access, Index>, Access, LpCodec<T, kTo, Access>>;
  template <class Access>
  using RowSource = Source<Access, int32_t>;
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
