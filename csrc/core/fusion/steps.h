// The arithmetic of fusion.h for one element, over the `Lanes` of reducers/reducer.h.
#pragma once

#include "core/base/portability.h"
#include "core/fusion/fusion.h"

namespace fastpool {

template <class L>
struct ChannelNorm {
  using Value = typename L::Value;
  Value mean, scale, shift;

  FASTPOOL_INLINE Value of(Value centred) const { return centred * scale + shift; }

  // A winner is kept as the max saw it: mirrored if its channel's scale is negative.
  FASTPOOL_INLINE Value centred_winner(Value winner, Value sign) const {
    return L::select(L::beats(L::zero(), sign), L::zero() - winner, winner) - mean;
  }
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
    if (activation_ == Activation::kNone) return z;
    if (activation_ == Activation::kLeakyRelu) {
      return L::select(L::beats(z, L::zero()), z, z * L::splat(slope_));
    }
    z = L::keep(L::beats(z, L::zero()), z);
    if (activation_ == Activation::kRelu) return z;
    return L::select(L::beats(z, six()), L::select(L::equal(z, z), six(), z), z);
  }

  // The gradient before the activation. At a NaN, each does as torch's does.
  FASTPOOL_INLINE Value passed(Value gradient, Value z) const {
    if (activation_ == Activation::kNone) return gradient;
    const Value if_positive = L::keep(L::beats(z, L::zero()), gradient);
    if (activation_ == Activation::kRelu) return if_positive;
    if (activation_ == Activation::kRelu6) return L::keep(L::beats(six(), z), if_positive);
    const Value leaked = gradient * L::splat(slope_);
    return L::select(L::equal(z, z), L::select(L::beats(z, L::zero()), gradient, leaked), leaked);
  }

  FASTPOOL_INLINE Value input_gradient(Value routed, Value input, const ChannelNorm<L>& norm,
                                       Value batch_slope, Value batch_offset) const {
    const Value centred = input - norm.mean;
    const Value own = passed(routed, norm.of(centred)) * norm.scale;
    return uses_batch_stats_ ? own + (centred * batch_slope + batch_offset) : own;
  }

 private:
  static FASTPOOL_INLINE Value six() { return L::splat(6); }

  Activation activation_;
  Scalar slope_;
  bool uses_batch_stats_;
};

}  // namespace fastpool
