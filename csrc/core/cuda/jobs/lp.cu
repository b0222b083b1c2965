// Lp norms, forward and backward, with no temporary tensor.
#include "core/window/lp.h"

#include "core/cuda/device/pack_lanes.h"
#include "core/cuda/jobs/sum_job.h"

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
        norms_(dense_tensor<Access>(problem, Direction::kBackward, problem.norms, sizeof(Scalar))),
        has_norms_(problem.norms != nullptr) {}

  template <class State, class AnySite>
  FASTPOOL_INLINE void decode(State& state, const AnySite& site) const {
    if constexpr (kTo == Direction::kForward) {
      assign(state, lp_.term(values_of(state)));
    } else {
      assign(state,
             lp_.window_slope(values_of(state), load<Scalar>(norms_, site.at), count_at(site)));
    }
  }

  template <class State, class AnySite>
  FASTPOOL_INLINE void encode(State& state, const AnySite& site) const {
    if constexpr (kTo == Direction::kForward) {
      assign(state, lp_.norm(values_of(state), count_at(site)));
      if (has_norms_) norms_.store(site.at, site.real, as_elements<Scalar>(state));
    } else {
      assign(state, lp_.input_gradient(values_of(state), load<T>(inputs_, site.at)));
    }
  }

 private:
  using Lanes = PackLanes<Scalar, Access::kElements>;
  using Values = typename Lanes::Value;

  template <class AnySite>
  FASTPOOL_INLINE Values count_at(const AnySite& site) const {
    return Lanes::splat(this->divisor(site.count));
  }
  template <class Element, class Tensor, class Index>
  static FASTPOOL_INLINE Values load(const Tensor& saved, Index at) {
    const auto loaded = saved.template load<Element>(at, true);
    return Lanes::generate([&](int i) { return loaded[i]; });
  }
  template <class State>
  static FASTPOOL_INLINE Values values_of(const State& state) {
    return Lanes::generate([&](int i) { return state.parts[i].value; });
  }
  template <class State>
  static FASTPOOL_INLINE void assign(State& state, const Values& values) {
    FASTPOOL_UNROLL
    for (int i = 0; i < State::kCount; ++i) state.parts[i].value = values.items[i];
  }

  Lp<Lanes> lp_;
  typename Access::template Tensor<const void> inputs_;
  typename Access::template Tensor<void> norms_;
  bool has_norms_;
};

template <class T, Direction kTo>
struct LpJob : JobDefaults<T, kTo> {
  // These unroll many loads, and each would hold a copy of every power's code.
  static constexpr bool kHasStrips = false;
  static constexpr bool kUnrollsLoads = false;

  template <class Access, class Index>
  using Source = TensorSource<T, SumState<T, Access, Index>, Access, LpCodec<T, kTo, Access>>;
  template <class Access, class Index>
  using Sink = TensorSink<T, SumState<T, Access, Index>, Access, LpCodec<T, kTo, Access>>;
  template <class Access>
  using RowSource = Source<Access, int32_t>;
};

}  // namespace

void lp(const Problem& problem, IndexWidth width, Runtime& runtime) {
  for_floating_type(problem.dtype, [&]<class T>() {
    if (problem.direction == Direction::kForward) {
      run_job<LpJob<T, Direction::kForward>>(problem, width, runtime);
    } else {
      run_job<LpJob<T, Direction::kBackward>>(problem, width, runtime);
    }
  });
}

}  // namespace fastpool::cuda
