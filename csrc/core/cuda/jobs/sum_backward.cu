// Sums and averages, backward: the same sum over the transposed axes.
#include "core/cuda/jobs/sum_job.h"

namespace fastpool::cuda {
namespace {

// One divisor is applied to each finished sum.
template <class Scalar>
class ScaleCodec : public PlainCodec {
 public:
  explicit ScaleCodec(const Problem& problem)
      : PlainCodec(problem), scale_(static_cast<Scalar>(1 / problem.divisor.constant)) {}

  template <class State, class AnySite>
  FASTPOOL_INLINE void encode(State& state, const AnySite& /*site*/) const {
    state.map_values([&](Scalar sum) { return sum * scale_; });
  }

 private:
  Scalar scale_;
};

// Divisors that vary are applied to each gradient.
template <class Scalar>
struct DividingCodec : CountingCodec<Scalar> {
  using CountingCodec<Scalar>::CountingCodec;

  // With no branch, which would keep the next load from starting early.
  template <class Index>
  FASTPOOL_INLINE Scalar count(const Axis<Index>& axis, Index window) const {
    return this->varying_count(axis, window);
  }

  template <class State, class AnySite>
  FASTPOOL_INLINE void decode(State& state, const AnySite& site) const {
    const Scalar reciprocal = this->reciprocal_of(site.count);
    state.map_values([&](Scalar gradient) { return gradient * reciprocal; });
  }
};

}  // namespace

void sum_backward(const Problem& problem, IndexWidth width, Runtime& runtime) {
  for_floating_type(problem.dtype, [&]<class T>() {
    constexpr Direction kTo = Direction::kBackward;
    (problem.divisor.is_constant
         ? run_job<SumJob<T, kTo, PlainCodec, ScaleCodec<Wide<T>>>>
         : run_job<SumJob<T, kTo, DividingCodec<Wide<T>>, PlainCodec>>)(problem, width, runtime);
  });
}

}  // namespace fastpool::cuda
