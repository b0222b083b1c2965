// The arithmetic of fusion.h for one element, over the `Lanes` of reducers/reducer.h.
#pragma once

#include "core/base/portability.h"
#include "core/fusion/fusion.h"

namespace fastpool {

template <class L>
struct ChannelNorm {
  using Value = typename L::Value;
  Value mean, scale, shift;

  FASTPOOL_INLINE Value of(Value centred) const { return L::multiply_add(centred, scale, shift); }
};

template <class L>
class FusedSteps {
  using Value = typename L::Value;
  using Scalar = typename L::Scalar;

 public:
  explicit FusedSteps(const Fusion& fusion)
      : activation_(fusion.activation),
        slope_(static_cast<Scalar>(fusion.negative_slope)),
        uses_batch_stats_(fusion.uses_batch_stats) {}

  FASTPOOL_INLINE Value activated(Value z) const {
    if (activation_ == Activation::kRelu) return unless_negative(z, z);
    if (activation_ == Activation::kRelu6)
      return L::select(L::less(six(), z), six(), unless_negative(z, z));
    return activation_ == Activation::kLeakyRelu ? leaked(z, z) : z;
  }

  // The gradient before the activation. At a NaN, each does as torch's does.
  FASTPOOL_INLINE Value passed(Value gradient, Value z) const {
    if (activation_ == Activation::kRelu) return unless_negative(gradient, z);
    if (activation_ == Activation::kRelu6)
      return L::keep(L::less(z, six()), unless_negative(gradient, z));
    return activation_ == Activation::kLeakyRelu ? leaked(gradient, z) : gradient;
  }

  FASTPOOL_INLINE Value input_gradient(Value routed, Value input, const ChannelNorm<L>& norm,
                                       Value batch_slope, Value batch_offset) const {
    const Value centred = input - norm.mean;
    const Value gradient = passed(routed, norm.of(centred));
    if (!uses_batch_stats_) return gradient * norm.scale;
    return L::multiply_add(gradient, norm.scale,
                           L::multiply_add(centred, batch_slope, batch_offset));
  }

 private:
  static FASTPOOL_INLINE Value six() { return L::splat(6); }
  static FASTPOOL_INLINE Value unless_negative(Value value, Value z) {
    return L::select(L::at_most(z, L::zero()), L::zero(), value);
  }
  FASTPOOL_INLINE Value leaked(Value value, Value z) const {
    return L::select(L::less(L::zero(), z), value, value * L::splat(slope_));
  }

  Activation activation_;
  Scalar slope_;
  bool uses_batch_stats_;
};

}  // namespace fastpool
