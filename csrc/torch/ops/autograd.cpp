// The derivatives of the primitives, in reverse and forward mode and to any order. All but Lp are
// linear: their tangent is the same op, and their backward is its transpose.
#include <ATen/TensorOperators.h>
#include <torch/library.h>

#include "ops/differentiate.h"
#include "ops/fallback.h"

namespace fastpool::ops::primitive {
namespace {

using c10::DispatchKeySet;
using enum Direction;

std::tuple<Tensor, Tensor> argmax(DispatchKeySet keys, const Tensor& self, Sizes axes,
                                  Samples samples, bool smallest, bool by_magnitude,
                                  at::ScalarType type, ChannelsLast channels_last) {
  // A stored program calls this directly, and asking is what teaches AOTInductor to compile it.
  if (is_subclass(self)) subclass_takes_ours(self);
  auto [values, winners] = below_autograd(handles().argmax, keys, self, axes, samples, smallest,
                                          by_magnitude, type, channels_last);
  if (by_magnitude && is_differentiated(self)) {
    return {handles().gather.call(self, winners, axes, samples, channels_last).abs(), winners};
  }
  return {differentiate_by_winners(kForward, self, std::move(values), winners, axes, samples),
          winners};
}

// Winners are recorded only when a derivative will want them.
Tensor max(DispatchKeySet keys, const Tensor& self, Sizes axes, Samples samples, bool smallest,
           ChannelsLast channels_last) {
  if (!is_differentiated(self)) {
    return below_autograd(handles().max, keys, self, axes, samples, smallest, channels_last);
  }
  const at::ScalarType type = winner_type(Axes("_max", axes).smallest_winners());
  return std::get<0>(argmax(keys, self, axes, samples, smallest, false, type, channels_last));
}

template <Direction kTo>
Tensor by_winners(DispatchKeySet keys, const Tensor& self, const Tensor& winners, Sizes axes,
                  Samples samples, ChannelsLast channels_last) {
  const auto& op = kTo == kForward ? handles().gather : handles().scatter;
  return differentiate_by_winners(
      kTo, self, below_autograd(op, keys, self, winners, axes, samples, channels_last), winners,
      axes, samples);
}

template <Direction kTo>
Tensor sum(DispatchKeySet keys, const Tensor& self, Sizes axes, bool count_include_pad,
           std::optional<int64_t> divisor, ChannelsLast channels_last) {
  const auto& op = kTo == kForward ? handles().sum : handles().sum_transposed;
  const auto& transpose = kTo == kForward ? handles().sum_transposed : handles().sum;
  return differentiate(
      self, below_autograd(op, keys, self, axes, count_include_pad, divisor, channels_last),
      rank_of(axes),
      [&] { return BackwardCall{transpose, {}, axes, {count_include_pad, divisor}}; },
      [&](const Tensor& tangent) {
        return op.call(tangent, axes, count_include_pad, divisor, channels_last);
      });
}

template <Direction kTo>
Tensor unpool(DispatchKeySet keys, const Tensor& self, const Tensor& indices, Sizes size,
              ChannelsLast channels_last) {
  const auto& op = kTo == kForward ? handles().unpool : handles().unpool_transposed;
  const auto& transpose = kTo == kForward ? handles().unpool_transposed : handles().unpool;
  return differentiate(
      self, below_autograd(op, keys, self, indices, size, channels_last),
      static_cast<int64_t>(size.size()),
      [&] {
        const Sizes own_size = self.sym_sizes().slice(self.dim() - size.size());
        return BackwardCall{transpose, {indices}, own_size, {}};
      },
      [&](const Tensor& tangent) { return op.call(tangent, indices, size, channels_last); });
}

// The two factors of Lp's derivative, as in window/lp.h, from ops that can be differentiated again.
struct LpSlopes {
  Sizes axes;
  double power;

  static Tensor widened(const Tensor& tensor) { return tensor.to(wide_type(tensor.scalar_type())); }

  // `base^exponent`, but zero where `unused`, with no infinity for a later derivative to meet.
  static Tensor power_unless(const Tensor& unused, const Tensor& base, double exponent) {
    return widened(base).masked_fill(unused, 1).pow(exponent).masked_fill(unused, 0);
  }

  // Those that the forward kept have no derivative.
  Tensor norms_of(const Tensor& input) const {
    return handles().lp.call(widened(input), axes, power, std::nullopt);
  }

  Tensor of_windows(const Tensor& norms) const {
    const Tensor flat = power > 0 ? norms == 0 : (norms == 0) | norms.isinf();
    return power_unless(flat, norms, 1 - power) * Axes("_lp", axes).kernel_volume();
  }

  // `weight` is what the slope will multiply.
  Tensor of_terms(const Tensor& input, const Tensor& weight) const {
    if (power >= 1) return widened(input).pow(power - 1);
    return power_unless((input == 0) & (weight == 0), input, power - 1);
  }
};

std::tuple<Tensor, Tensor> lp_with_norms(DispatchKeySet keys, const Tensor& self, Sizes axes,
                                         double power, ChannelsLast channels_last) {
  const auto results =
      below_autograd(handles().lp_with_norms, keys, self, axes, power, channels_last);
  const Tensor& norms = std::get<1>(results);
  Tensor output = differentiate(
      self, std::get<0>(results), rank_of(axes),
      [&] { return BackwardCall{handles().lp_backward, {self, norms}, axes, {power}}; },
      [&](const Tensor& tangent) {
        const LpSlopes slopes{axes, power};
        const Tensor input = self._fw_primal(0);
        const Tensor terms = tangent * slopes.of_terms(input, tangent);
        const Tensor means = handles().sum.call(terms, axes, true, std::nullopt, channels_last);
        const Tensor factors = slopes.of_windows(slopes.norms_of(input));
        const Tensor unbounded = (factors == 0) & means.isfinite().logical_not();
        return (means.masked_fill(unbounded, 0) * factors).to(self.scalar_type());
      });
  return {std::move(output), norms};
}

// Norms are kept only when a backward will want them.
Tensor lp(DispatchKeySet keys, const Tensor& self, Sizes axes, double power,
          ChannelsLast channels_last) {
  if (!is_differentiated(self)) {
    return below_autograd(handles().lp, keys, self, axes, power, channels_last);
  }
  return std::get<0>(lp_with_norms(keys, self, axes, power, channels_last));
}

Tensor lp_backward(DispatchKeySet keys, const Tensor& self, const Tensor& input,
                   const Tensor& output, Sizes axes, double power, ChannelsLast channels_last) {
  if (!is_differentiated(self) && !is_differentiated(input) && !is_differentiated(output)) {
    return below_autograd(handles().lp_backward, keys, self, input, output, axes, power,
                          channels_last);
  }
  const LpSlopes slopes{axes, power};
  const Tensor norms = is_differentiated(input) ? slopes.norms_of(input) : output;
  const Tensor weights = handles().sum_transposed.call(self * slopes.of_windows(norms), axes, true,
                                                       std::nullopt, channels_last);
  return (weights * slopes.of_terms(input, weights)).to(input.scalar_type());
}

}  // namespace

TORCH_LIBRARY_IMPL(fastpool, Autograd, library) {
  library.impl("_max", &max);
  library.impl("_argmax", &argmax);
  library.impl("_gather", &by_winners<kForward>);
  library.impl("_scatter", &by_winners<kBackward>);
  library.impl("_sum", &sum<kForward>);
  library.impl("_sum_transposed", &sum<kBackward>);
  library.impl("_lp", &lp);
  library.impl("_lp_with_norms", &lp_with_norms);
  library.impl("_lp_backward", &lp_backward);
  library.impl("_unpool", &unpool<kForward>);
  library.impl("_unpool_transposed", &unpool<kBackward>);
}

}  // namespace fastpool::ops::primitive
