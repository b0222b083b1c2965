// The backward of a max with a norm (see fusion/fusion.h): routes, and does the rest as it stores.
#include "core/cuda/jobs/channel_codec.h"
#include "core/reducers/route.h"

namespace fastpool::cuda {
namespace {

template <class T, class Access, class Index>
class NormBackwardCodec : public ChannelCodec<T, Access, Index> {
  using Base = ChannelCodec<T, Access, Index>;

 public:
  explicit NormBackwardCodec(const Problem& problem)
      : Base(problem),
        inputs_(result_like<Access>(problem, problem.input, sizeof(T))),
        batch_terms_(static_cast<const Wide<T>*>(problem.fusion->batch_terms)) {}

  FASTPOOL_INLINE void enter(Index plane, Index channel) {
    means_ = this->factor(kMean, plane, channel);
    scales_ = this->factor(kScale, plane, channel);
    shifts_ = this->factor(kShift, plane, channel);
    slopes_ = this->numbers(batch_terms_, kBatchSlope, plane, channel);
    offsets_ = this->numbers(batch_terms_, kBatchOffset, plane, channel);
  }

  template <class State, class AnySite>
  FASTPOOL_INLINE void encode(State& state, const AnySite& site) const {
    const auto inputs = inputs_.template load<T>(site.at, site.real);
    FASTPOOL_UNROLL
    for (int i = 0; i < State::kCount; ++i) {
      state.parts[i].value = this->steps_.input_gradient(
          state.parts[i].value, inputs[i], {means_.items[i], scales_.items[i], shifts_.items[i]},
          slopes_.items[i], offsets_.items[i]);
    }
  }

 private:
  typename Access::template Tensor<const void> inputs_;
  const Wide<T>* batch_terms_;
  typename Base::Numbers means_{}, scales_{}, shifts_{}, slopes_{}, offsets_{};
};

template <class T, class Winner>
struct FusedRouteJob : FusedJobDefaults<T, Direction::kBackward> {
  static constexpr bool kHasStrips = std::is_same_v<Wide<T>, float> && sizeof(Winner) == 1;

  template <class Access, class Index>
  using State = States<Route<ScalarLanes<Wide<T>, Index>>, Access::kElements>;
  template <class Access, class Index>
  using Source = TensorSource<T, State<Access, Index>, Access, PlainCodec, Winner>;
  template <class Access, class Index>
  using Sink = TensorSink<T, State<Access, Index>, Access, NormBackwardCodec<T, Access, Index>>;
};

}  // namespace

void fused_backward(const Problem& problem, IndexWidth width, Runtime& runtime) {
  for_floating_type(problem.dtype, [&]<class T>() {
    if (problem.winner_format == Winners::kOffset8) {
      return run_job<FusedRouteJob<T, uint8_t>>(problem, width, runtime);
    }
    if (problem.winner_format != Winners::kIndex32) throw_unsupported("these winners in a fusion");
    run_job<FusedRouteJob<T, int32_t>>(problem, width, runtime);
  });
}

}  // namespace fastpool::cuda
