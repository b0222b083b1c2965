// The derivatives of a fusion. The public op leaves forward mode to the steps apart.
#include <ATen/TensorOperators.h>
#include <ATen/ops/native_batch_norm_backward.h>
#include <ATen/ops/where.h>
#include <torch/library.h>

#include "ops/differentiate.h"

namespace fastpool::ops::primitive {
namespace {

FusedResults differentiate_fused_max(c10::DispatchKeySet keys, const Tensor& self, Optional weight,
                                     Optional bias, Optional mean, Optional variance, Sizes axes,
                                     bool use_batch_stats, double eps, int64_t activation,
                                     double negative_slope, bool for_backward,
                                     ChannelsLast channels_last) {
  const std::array inputs{self, given(weight), given(bias)};
  const auto any_input = [&](auto holds) {
    return std::ranges::any_of(inputs,
                               [&](const Tensor& each) { return each.defined() && holds(each); });
  };
  const bool has_tangent = any_input([](const Tensor& each) { return tangent_of(each).defined(); });
  const bool has_backward = any_input(needs_backward);
  FusedResults results = below_autograd(
      handles().fused_max, keys, self, weight, bias, mean, variance, axes, use_batch_stats, eps,
      activation, negative_slope, for_backward || has_backward || has_tangent, channels_last);
  auto& [output, winners, winning_inputs, factors] = results;
  if (!use_batch_stats && !is_given(mean)) {
    output =
        differentiate_by_winners(Direction::kForward, self, output, winners, axes, std::nullopt);
    return results;
  }
  TORCH_CHECK_NOT_IMPLEMENTED(!has_tangent, "_fused_max(): a norm has no forward-mode derivative");
  if (has_backward) {
    const c10::IValue scale = is_given(weight) ? c10::IValue(given(weight)) : c10::IValue();
    record_backward(inputs, output,
                    {handles().fused_max_backward,
                     {self, winners, winning_inputs, factors},
                     axes,
                     {scale, use_batch_stats, eps, activation, negative_slope,
                      is_channels_last(self, rank_of(axes))}});
  }
  return results;
}

// As in core/fusion/steps.h.
Tensor through_activation(const Tensor& gradient, const Tensor& z, Activation activation,
                          double negative_slope) {
  if (activation == Activation::kRelu) return gradient.masked_fill(z <= 0, 0);
  if (activation == Activation::kRelu6) return at::where((z > 0) & (z < 6), gradient, 0);
  if (activation == Activation::kLeakyRelu)
    return at::where(z > 0, gradient, gradient * negative_slope);
  return gradient;
}

// A backward that is itself differentiated takes the steps apart, with ops that can be.
FusedGradients differentiate_fused_backward(c10::DispatchKeySet keys, const Tensor& self,
                                            const Tensor& input, const Tensor& winners,
                                            const Tensor& winning_inputs, const Tensor& factors,
                                            Sizes axes, Optional weight, bool use_batch_stats,
                                            double eps, int64_t activation, double negative_slope,
                                            ChannelsLast channels_last) {
  if (!is_differentiated(self) && !is_differentiated(input) &&
      !(is_given(weight) && is_differentiated(given(weight)))) {
    return below_autograd(handles().fused_max_backward, keys, self, input, winners, winning_inputs,
                          factors, axes, weight, use_batch_stats, eps, activation, negative_slope,
                          channels_last);
  }
  const Tensor x = input.to(factors.scalar_type());
  c10::DimVector along_channels(x.dim() - 1, 1);
  along_channels[0] = -1;
  const auto factor = [&](Factor row) { return factors[row].view(along_channels); };
  const Tensor z = (x.detach() - factor(kMean)) * factor(kScale) + factor(kShift);
  const Tensor routed =
      handles().scatter.call(self.to(x.scalar_type()), winners, axes, std::nullopt, channels_last);
  auto [of_input, of_weight, of_bias] = at::native_batch_norm_backward(
      through_activation(routed, z, static_cast<Activation>(activation), negative_slope), x,
      is_given(weight) ? given(weight) : factors.new_ones_symint({x.sym_size(1)}), factors[kMean],
      factors[kVariance], factors[kMean], factors[kInverseDeviation], use_batch_stats, eps,
      {true, true, true});
  return {of_input.to(input.scalar_type()), std::move(of_weight), std::move(of_bias)};
}

}  // namespace

TORCH_LIBRARY_IMPL(fastpool, Autograd, library) {
  library.impl("_fused_max", &differentiate_fused_max);
  library.impl("_fused_max_backward", &differentiate_fused_backward);
}

}  // namespace fastpool::ops::primitive
