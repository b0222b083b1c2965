// Sums and averages, backward: the same sum over the transposed axes.
#include "cuda/sum_job.h"

namespace fastpool::cuda {
namespace {

template <class Scalar>
class ScaleCodec {
 public:
  explicit ScaleCodec(const Problem& problem)
      : scale_(static_cast<Scalar>(1 / problem.divisor.constant)) {}

  template <class State, class Index>
  FASTPOOL_INLINE void encode(State& state, Index /*at*/) const {
    state.map_values([&](Scalar sum) { return sum * scale_; });
  }

 private:
  Scalar scale_;
};

// Reads gradients of type `From`, which have one divisor.
template <class From, class T>
struct BackwardJob : JobDefaults<T, Direction::kBackward> {
  template <int kPack, class Index>
  using Source = TensorSource<From, SumState<T, kPack, Index>, PlainCodec>;
  template <int kPack, class Index>
  using Sink = TensorSink<T, SumState<T, kPack, Index>, ScaleCodec<Wide<T>>>;
};

template <class T, int kPack, class I>
struct Divide {
  using Index = I;
  using State = SumState<T, kPack, Index>;
  TensorSource<T, State, QuotientCodec<Wide<T>, Index>> source;
  Scratch<State> quotients;

  FASTPOOL_INLINE void operator()(Index thread) const {
    quotients.store(thread * kPack, source.load(thread * kPack));
  }
};

// Where divisors vary, dividing once for each window beats dividing once for each tap.
template <class T, int kPack, class Index>
const void* divided_gradients(const Problem& problem, Device& device) {
  using Kernel = Divide<T, kPack, Index>;
  const int64_t count = problem.geometry.source_count(Direction::kBackward);
  const auto quotients = Scratch<typename Kernel::State>::allocate(count, device);
  launch(Kernel{decltype(Kernel::source)(problem), quotients}, count / kPack, device);
  return quotients.states;
}

}  // namespace

void sum_backward(const Problem& problem, IndexWidth width, Device& device) {
  for_floating_type(problem.dtype, [&]<class T>() {
    if (problem.divisor.is_constant) return run_job<BackwardJob<T, T>>(problem, width, device);
    constexpr int kPack = kPackElements<T>;
    const auto divide = width == IndexWidth::kWide            ? divided_gradients<T, 1, int64_t>
                        : problem.geometry.inner % kPack == 0 ? divided_gradients<T, kPack, int32_t>
                                                              : divided_gradients<T, 1, int32_t>;
    Problem divided = problem;
    divided.source = divide(problem, device);
    divided.divisor = Divisor::fixed(1);
    run_job<BackwardJob<Wide<T>, T>>(divided, width, device);
  });
}

}  // namespace fastpool::cuda
