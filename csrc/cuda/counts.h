// Finds the divisor of a window from the offset of its output.
#pragma once

#include "cuda/narrow.h"
#include "window/problem.h"
#include "window/taps.h"

namespace fastpool::cuda {

template <class Scalar, class Index>
class Counts {
 public:
  explicit Counts(const Problem& problem)
      : divisor_(problem.divisor),
        constant_(static_cast<Scalar>(problem.divisor.constant)),
        axes_(with_index<Index>(problem.geometry).axes),
        channels_(static_cast<Index>(problem.geometry.inner)),
        places_(problem.geometry, Direction::kForward) {}

  FASTPOOL_INLINE bool is_constant() const { return divisor_.is_constant; }
  FASTPOOL_INLINE Scalar of(Index at) const { return is_constant() ? constant_ : varying(at); }

 private:
  // A strip would otherwise hold one copy of this for each of its rows.
  FASTPOOL_OUTLINE Scalar varying(Index at) const {
    Index pixel = channels_.floor(at);
    const PerAxis<Index> place = places_.peel(pixel);
    Scalar count = 1;
    FASTPOOL_UNROLL
    for (int a = 0; a < kAxes; ++a) {
      if (!axes_[a].is_unit()) count *= static_cast<Scalar>(divisor_.count(axes_[a], place[a]));
    }
    return count;
  }

  Divisor divisor_;
  Scalar constant_;
  PerAxis<Axis<Index>> axes_;
  Divider<Index> channels_;
  Places<Index> places_;
};

}  // namespace fastpool::cuda
