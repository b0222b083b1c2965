// Sums, averages and Lp norms, forward and backward.
#include <cmath>

#include "core/cpu/entry_points.h"
#include "core/cpu/separable/pipeline.h"
#include "core/cpu/vec/power.h"
#include "core/reducers/sum.h"
#include "core/window/lp.h"

namespace fastpool::cpu::CPU_CAPABILITY {
namespace {

// Divides by a constant divisor as it stores.
template <class T>
class QuotientCodec : public PlainCodec<Sum, T> {
  using Scalar = Wide<T>;
  using Value = Vectorized<Scalar>;

 public:
  explicit QuotientCodec(const Problem& problem) : PlainCodec<Sum, T>(problem) {
    const double divisor = problem.divisor.is_constant ? problem.divisor.constant : 1;
    // A window of ones must give exactly 1, which a reciprocal promises only for a power of two.
    int exponent = 0;
    divides_ = std::is_integral_v<T> ||
               (problem.direction == Direction::kForward && std::frexp(divisor, &exponent) != 0.5);
    factor_ = Value(static_cast<Scalar>(divides_ ? divisor : 1 / divisor));
  }

  FASTPOOL_INLINE Value encode(Value sum) const {
    return divides_ ? quotient(sum, factor_) : sum * factor_;
  }

  static FASTPOOL_INLINE Value quotient(Value sum, Value divisor) {
    if constexpr (std::is_integral_v<T>) {
      auto sums = std::bit_cast<std::array<T, kLanesOf<T>>>(sum);
      const auto divisors = std::bit_cast<std::array<T, kLanesOf<T>>>(divisor);
      for (int i = 0; i < kLanesOf<T>; ++i) sums[i] = truncated_quotient(sums[i], divisors[i]);
      return std::bit_cast<Value>(sums);
    } else {
      return sum / divisor;
    }
  }

 private:
  Value factor_;
  bool divides_;
};

// A divisor that varies belongs to the window, so it is applied on the output's side.
template <Direction kTo, class T>
class SumJob : public PlainJob<TensorSource<PlainCodec<Sum, T>>, TensorSink<QuotientCodec<T>>> {
  using Base = typename SumJob::PlainJob;
  using L = VectorLanes<Wide<T>>;

 public:
  using State = Sum<L>;

  explicit SumJob(const Problem& problem) : Base(problem), divisor_(problem.divisor) {}

  bool opens() const { return kTo == Direction::kBackward && !divisor_.is_constant; }
  bool closes() const { return divides_last() || Base::closes(); }

  void open(const TileCursor& tile, const Box& box, Scratch<State> scratch) const {
    if (!opens()) return Base::open(tile, box, scratch);
    divide(tile, tile.source(), box, scratch,
           [source = this->source](int64_t at, int64_t count)
               FASTPOOL_INLINE_LAMBDA { return source.load_within(at, count); });
  }

  template <class Sink>
  void close(const TileCursor& tile, const Box& box, Scratch<State> scratch, Sink sink) const {
    if (!divides_last()) return Base::close(tile, box, scratch, sink);
    divide(tile, box, tile.result(), sink,
           [scratch](int64_t at, int64_t /*count*/)
               FASTPOOL_INLINE_LAMBDA { return scratch.load(at); });
  }

 private:
  bool divides_last() const { return kTo == Direction::kForward && !divisor_.is_constant; }

  template <class Sink, class Load>
  void divide(const TileCursor& tile, const Box& from, const Box& to, Sink sink, Load load) const {
    map_windows<L>(divisor_, tile, from, to,
                   [=](int64_t source_at, int64_t result_at, int64_t count, auto divisor)
                       FASTPOOL_INLINE_LAMBDA {
                         const auto sum = load(source_at, count).value;
                         sink.store(result_at, {QuotientCodec<T>::quotient(sum, divisor)}, count);
                       });
  }

  Divisor divisor_;
};

// Lp's passes go from scratch to scratch, so they are the same code as a plain sum's.
template <Direction kTo, class T>
class LpJob : public PlainJob<TensorSource<PlainCodec<Sum, T>>, TensorSink<PlainCodec<Sum, T>>> {
  using Base = typename LpJob::PlainJob;
  using L = VectorLanes<Wide<T>>;

 public:
  using State = Sum<L>;
  static constexpr bool kReadsTensor = false;
  static constexpr bool kWritesTensor = false;

  explicit LpJob(const Problem& problem) : Base(problem), problem_(problem), lp_(problem) {}

  bool opens() const { return true; }
  bool closes() const { return true; }

  void open(const TileCursor& tile, const Box& box, Scratch<State> scratch) const {
    const auto lp = lp_;
    if constexpr (kTo == Direction::kForward) {
      this->open_with(tile, box, scratch, [=](State input) FASTPOOL_INLINE_LAMBDA {
        return State{lp.term(input.value)};
      });
    } else {
      const auto source = this->source;
      const auto norms = saved<Wide<T>>(problem_.norms, problem_.geometry.source_count(kTo));
      map_windows<L>(
          problem_.divisor, tile, tile.source(), box,
          [=](int64_t from, int64_t to, int64_t count, auto taps) FASTPOOL_INLINE_LAMBDA {
            const auto gradient = source.load_within(from, count).value;
            scratch.store(to, {lp.window_slope(gradient, norms(from, count), taps)}, count);
          });
    }
  }

  template <class Sink>
  void close(const TileCursor& tile, const Box& box, Scratch<State> scratch, Sink sink) const {
    const auto lp = lp_;
    if constexpr (kTo == Direction::kForward) {
      auto* const norms = static_cast<Wide<T>*>(problem_.norms);
      map_windows<L>(problem_.divisor, tile, box, tile.result(),
                     [=](int64_t from, int64_t to, int64_t count, auto taps)
                         FASTPOOL_INLINE_LAMBDA {
                           const auto norm = lp.norm(scratch.load(from).value, taps);
                           sink.store(to, {norm}, count);
                           if (norms == nullptr) return;
                           store_as(norms + to, norm, sink.stores_all(to, count), count);
                         });
    } else {
      const auto inputs = saved<T>(problem_.input, problem_.geometry.result_count(kTo));
      map_elements<L::kCount>(
          box, tile.result(), [=](int64_t from, int64_t to, int64_t count) FASTPOOL_INLINE_LAMBDA {
            sink.store(to, {lp.input_gradient(scratch.load(from).value, inputs(to, count))}, count);
          });
    }
  }

 private:
  template <class Element>
  static auto saved(const void* tensor, int64_t size) {
    return [=](int64_t at, int64_t count) FASTPOOL_INLINE_LAMBDA {
      return load_within<Wide<T>>(static_cast<const Element*>(tensor), size, at, count);
    };
  }

  const Problem& problem_;
  Lp<PowerLanes<Wide<T>>> lp_;
};

template <template <Direction, class> class Job>
void run_either_way(const Problem& problem, const PassPlan& plan) {
  for_floating_type(problem.dtype, [&]<class T>() {
    if (problem.direction == Direction::kForward) {
      run_job<Direction::kForward, Job<Direction::kForward, T>>(problem, plan);
    } else {
      run_job<Direction::kBackward, Job<Direction::kBackward, T>>(problem, plan);
    }
  });
}

}  // namespace

void sum(const Problem& problem, const PassPlan& plan) {
  if (problem.dtype == Dtype::kInt64) {
    run_job<Direction::kForward, SumJob<Direction::kForward, int64_t>>(problem, plan);
  } else {
    run_either_way<SumJob>(problem, plan);
  }
}

void lp(const Problem& problem, const PassPlan& plan) {
  run_either_way<LpJob>(problem, plan);
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
