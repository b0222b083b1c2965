// A max with a fusion (see fusion/fusion.h): mirrors as it loads, and does the rest as it stores.
#include "core/cuda/device/pair_lanes.h"
#include "core/cuda/jobs/channel_codec.h"
#include "core/reducers/argmax.h"

namespace fastpool::cuda {
namespace {

template <class T, class Access, class Index>
class SignCodec : public ChannelCodec<T, Access, Index> {
 public:
  using SignCodec::ChannelCodec::ChannelCodec;

  FASTPOOL_INLINE void enter(Index plane, Index channel) {
    FASTPOOL_UNROLL
    for (auto& sign : signs_.items) sign = 1;
    if (this->has_norm()) signs_ = this->factor(kSign, plane, channel);
  }

  template <class State, class AnySite>
  FASTPOOL_INLINE void decode(State& state, const AnySite& /*site*/) const {
    FASTPOOL_UNROLL
    for (int i = 0; i < State::kCount; ++i) {
      auto& value = state.parts[i].value;
      if constexpr (State::Lanes::kCount == 2) {
        value = State::Lanes::multiply(
            value, rounded_pair<T>(signs_.items[2 * i], signs_.items[2 * i + 1]));
      } else {
        value *= signs_.items[i];
      }
    }
  }

 private:
  typename SignCodec::Numbers signs_{};
};

template <class T, class Access, class Index>
class NormCodec : public ChannelCodec<T, Access, Index> {
  using Base = ChannelCodec<T, Access, Index>;
  using typename Base::L, typename Base::Scalar;

 public:
  explicit NormCodec(const Problem& problem)
      : Base(problem),
        winning_inputs_(result_like<Access>(problem, problem.winning_inputs, sizeof(T))),
        keeps_winning_inputs_(problem.winning_inputs != nullptr) {}

  FASTPOOL_INLINE void enter(Index plane, Index channel) {
    if (!this->has_norm()) return;
    means_ = this->factor(kWinnerMean, plane, channel);
    scales_ = this->factor(kWinnerScale, plane, channel);
    shifts_ = this->factor(kShift, plane, channel);
  }

  template <class State, class AnySite>
  FASTPOOL_INLINE void encode(State& state, const AnySite& site) const {
    constexpr int kInPart = State::Lanes::kCount;
    const auto winners = as_elements<T>(state);
    winning_inputs_.store(site.at, site.real && keeps_winning_inputs_, winners);
    FASTPOOL_UNROLL
    for (int p = 0; p < State::kCount; ++p) {
      Scalar results[kInPart];
      FASTPOOL_UNROLL
      for (int j = 0; j < kInPart; ++j) {
        const int i = p * kInPart + j;
        auto z = static_cast<Scalar>(winners.items[i]);
        if (this->has_norm()) {
          const ChannelNorm<L> norm{means_.items[i], scales_.items[i], shifts_.items[i]};
          z = norm.of(z - norm.mean);
        } else if (this->steps_.passed(1, z) == 0) {
          // A code of all ones names no tap.
          state.parts[p].code |= kInPart == 2 ? 0xFF << (16 * j) : kNoWinner;
        }
        results[j] = this->steps_.activated(z);
      }
      if constexpr (kInPart == 2) {
        state.parts[p].value = rounded_pair<T>(results[0], results[1]);
      } else {
        state.parts[p].value = results[0];
      }
    }
  }

 private:
  typename Access::template Tensor<void> winning_inputs_;
  bool keeps_winning_inputs_;
  typename Base::Numbers means_{}, scales_{}, shifts_{};
};

// A pair's codes have 16 bits, which only the offsets of a strip are sure to fit.
template <class T, bool kPairsHalves>
struct FusedJob : FusedJobDefaults<T, Direction::kForward> {
  static constexpr bool kHasStrips = std::is_same_v<T, float> || kPairsHalves;

  template <class Access, class Index>
  using State =
      States<ArgMax<std::conditional_t<kPairsHalves, PairLanes<T>, ScalarLanes<Wide<T>, Index>>>,
             Access::kElements>;
  template <class Access, class Index>
  using Source = TensorSource<T, State<Access, Index>, Access, SignCodec<T, Access, Index>>;
  template <class Access, class Index>
  using Sink = TensorSink<T, State<Access, Index>, Access, NormCodec<T, Access, Index>>;
};

}  // namespace

void fused_forward(const Problem& problem, IndexWidth width, Runtime& runtime) {
  for_floating_type(problem.dtype, [&]<class T>() {
    Abilities abilities = abilities_of<FusedJob<T, false>>();
    if (kIsHalf<T>) abilities.has_strips = problem.winner_format != Winners::kIndex32;
    const Plan plan = recorded_plan(problem, width, abilities);
    if constexpr (kIsHalf<T>) {
      if (plan.algorithm == Choice::kStrips)
        return run_strips<FusedJob<T, true>>(problem, plan, runtime);
    }
    run_plan<FusedJob<T, false>>(problem, plan, runtime);
  });
}

}  // namespace fastpool::cuda
