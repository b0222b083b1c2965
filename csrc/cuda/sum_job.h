// What the jobs of sums and averages share.
#pragma once

#include "cuda/counts.h"
#include "cuda/plan.h"
#include "cuda/tensor_io.h"

namespace fastpool::cuda {

template <class T, int kPack, class Index>
using SumState = States<Sum<ScalarLanes<Wide<T>, Index>>, kPack>;

// Divides each output, or each output's gradient, by its window's divisor.
template <class Scalar, class Index>
class QuotientCodec {
 public:
  explicit QuotientCodec(const Problem& problem)
      : counts_(problem), reciprocal_(static_cast<Scalar>(1 / problem.divisor.constant)) {}

  template <class State>
  FASTPOOL_INLINE void encode(State& state, Index at) const {
    const Scalar count = counts_.of(at);
    if constexpr (std::is_integral_v<Scalar>) {
      state.map_values([&](Scalar sum) { return truncated_quotient(sum, count); });
    } else {
      // A corrected reciprocal is exact where it must be, as for a window of ones, at a third of
      // the cost of a division.
      const Scalar reciprocal = counts_.is_constant() ? reciprocal_ : 1 / count;
      state.map_values([&](Scalar sum) {
        const Scalar guess = sum * reciprocal;
        const Scalar corrected = std::fma(std::fma(-guess, count, sum), reciprocal, guess);
        return std::isnan(corrected) ? guess : corrected;
      });
    }
  }

  template <class State>
  FASTPOOL_INLINE void decode(State& state, Index at) const {
    encode(state, at);
  }

 private:
  Counts<Scalar, Index> counts_;
  Scalar reciprocal_;
};

}  // namespace fastpool::cuda
