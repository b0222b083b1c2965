// The base of the codecs that need a window's divisor.
#pragma once

#include "core/cuda/jobs/tensor_io.h"

namespace fastpool::cuda {

template <class Scalar>
class CountingCodec : public PlainCodec {
 public:
  explicit CountingCodec(const Problem& problem)
      : PlainCodec(problem),
        divisor_(problem.divisor),
        constant_(static_cast<Scalar>(divisor_.is_constant ? divisor_.constant : 1)),
        reciprocal_(static_cast<Scalar>(1 / divisor_.constant)) {}

  template <class Index>
  FASTPOOL_INLINE Scalar count(const Axis<Index>& axis, Index window) const {
    return divisor_.is_constant ? 1 : varying_count(axis, window);
  }

 protected:
  template <class Index>
  FASTPOOL_INLINE Scalar varying_count(const Axis<Index>& axis, Index window) const {
    return static_cast<Scalar>(divisor_.count(axis, window));
  }

  FASTPOOL_INLINE Scalar divisor(Scalar count) const { return count * constant_; }

  FASTPOOL_INLINE Scalar reciprocal(Scalar count) const {
    return divisor_.is_constant ? reciprocal_ : reciprocal_of(count);
  }

  static FASTPOOL_INLINE Scalar reciprocal_of(Scalar count) {
#ifdef __CUDA_ARCH__
    // A division has a branch for extreme values, which no count is.
    if constexpr (std::is_same_v<Scalar, float>) {
      float guess;
      asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(guess) : "f"(count));
      return std::fma(std::fma(-count, guess, 1.0F), guess, guess);
    }
#endif
    return 1 / count;
  }

 private:
  Divisor divisor_;
  Scalar constant_, reciprocal_;
};

}  // namespace fastpool::cuda
