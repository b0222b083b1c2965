#include "ops/pooling.h"

#include "ops/primitives.h"
#include "ops/watchers.h"

namespace fastpool::ops {
namespace {

using enum Argument;
using primitive::handles;

// Users `.view` results, so those that torch makes contiguous must be.
primitive::ChannelsLast layout_if(bool keeps_channels_last) {
  return keeps_channels_last ? std::nullopt : std::optional(false);
}

bool usually_keeps_channels_last(const Call& call) {
  return call.rank() < 3 && call.is_batched();
}

Pooled extreme(const Call& call, const EncodedAxes& axes, Wanted wanted, bool keeps_channels_last,
               const std::optional<at::Tensor>& samples = std::nullopt) {
  const auto channels_last = layout_if(keeps_channels_last);
  if (!wanted.indices) {
    return {handles().max.call(call.input(), axes, samples, wanted.smallest, channels_last)};
  }
  auto [values, indices] = handles().argmax.call(call.input(), axes, samples, wanted.smallest,
                                                 false, at::kLong, channels_last);
  return {std::move(values), std::move(indices)};
}

Pooled regular_sum(const Call& call, bool count_include_pad, std::optional<int64_t> divisor) {
  return {handles().sum.call(call.input(), call.regular_axes(), count_include_pad, divisor,
                             layout_if(usually_keeps_channels_last(call)))};
}

}  // namespace

bool max_keeps_channels_last(const Call& call, Wanted wanted) {
  if (call.has(kOutputSize)) return usually_keeps_channels_last(call);
  const bool infers_in_1d =
      call.rank() == 1 && !wanted.indices && call.input().is_cpu() && !needs_backward(call.input());
  return call.rank() == 3 || (call.is_batched() && !infers_in_1d);
}

Pooled extreme_pool(const Call& call, Wanted wanted) {
  return extreme(call, call.regular_axes(), wanted, max_keeps_channels_last(call, wanted));
}

Pooled adaptive_extreme_pool(const Call& call, Wanted wanted) {
  call.check_input();
  return extreme(call, call.adaptive_axes(call.sizes(kOutputSize, 0)), wanted,
                 max_keeps_channels_last(call, wanted));
}

at::Tensor samples_of_batch(const Call& call, const at::Tensor& samples) {
  if (!call.is_batched()) return samples.select(0, 0);
  // Making a view is a large part of a small call.
  const std::optional<int64_t> batch = call.batch_size().maybe_as_int();
  const bool fits = batch && samples.sym_size(0).maybe_as_int() == batch;
  return fits ? samples : samples.narrow_symint(0, 0, call.batch_size());
}

Pooled fractional_max_pool(const Call& call, Wanted wanted) {
  const EncodedAxes axes = call.fractional_axes();
  const at::Tensor& input = call.input();
  const at::Tensor& samples = call[kRandomSamples].toTensor();
  const c10::SymInt batch = call.batch_size();
  TORCH_CHECK(samples.dim() == 3 && samples.sym_size(0) >= batch &&
                  samples.sym_size(1) == call.input_size(-1) && samples.sym_size(2) == call.rank(),
              call.op(), "(): random_samples must have shape [", batch, ", ", call.input_size(-1),
              ", ", call.rank(), "], but got ", samples.sym_sizes());
  TORCH_CHECK(samples.scalar_type() == input.scalar_type(), call.op(),
              "(): random_samples must have the input's dtype ", input.scalar_type(), ", but got ",
              samples.scalar_type());
  return extreme(call, axes, wanted, /*keeps_channels_last=*/false,
                 samples_of_batch(call, samples));
}

Pooled avg_pool(const Call& call, Wanted /*wanted*/) {
  const std::optional<int64_t> divisor = call.divisor();
  TORCH_CHECK(divisor != 0, call.op(), "(): divisor_override must not be 0");
  TORCH_CHECK_INDEX(call.rank() != 2 || call.input().dim() > 2, call.op(),
                    "(): input must have 3 or 4 dimensions, but got shape ",
                    call.input().sym_sizes());
  return regular_sum(call, call[kCountIncludePad].toBool(), divisor);
}

Pooled sum_pool(const Call& call, Wanted /*wanted*/) {
  return regular_sum(call, true, 1);
}

Pooled adaptive_avg_pool(const Call& call, Wanted /*wanted*/) {
  const at::Tensor& input = call.input();
  const SizePerAxis output = call.sizes(kOutputSize, 0);
  // torch takes a global average with `mean`, which accepts more shapes and keeps every layout.
  const bool global = std::all_of(output.begin(), output.end(),
                                  [](const c10::SymInt& size) { return size.maybe_as_int() == 1; });
  if (!global || call.rank() == 1 || input.dim() < call.rank()) {
    call.check_input(/*allow_no_channels=*/true);
  } else if (input.sym_numel().maybe_as_int() == 0) {
    constexpr std::array<int64_t, kAxes> kDims{-1, -2, -3};
    return {input.mean(at::IntArrayRef(kDims.data(), call.rank()), /*keepdim=*/true)};
  }
  return {handles().sum.call(input, call.adaptive_axes(output), true, std::nullopt,
                             layout_if(call.is_batched() && (global || call.rank() < 3)))};
}

Pooled lp_pool(const Call& call, Wanted /*wanted*/) {
  const double power = call[kNormType].toDouble();
  TORCH_CHECK_VALUE(power != 0 && !std::isnan(power), call.op(),
                    "(): norm_type must be a number other than 0, but got ", power);
  const at::Tensor& input = call.input();
  const EncodedAxes axes = call.regular_axes();
  if (std::isfinite(power)) {
    return {handles().lp.call(input, axes, power, layout_if(usually_keeps_channels_last(call)))};
  }
  const Axes windows(call.op(), axes);
  const auto layout = layout_if(max_keeps_channels_last(call, {}));
  const auto [magnitudes, winners] = handles().argmax.call(
      input, axes, std::nullopt, /*smallest=*/power < 0, /*by_magnitude=*/true,
      primitive::winner_type(windows.smallest_winners()), layout);
  // A dilated window may have no real tap, and then its norm is 0.
  const PerAxis<int64_t> dilation = call.steps(kDilation, 1);
  const bool dilated = *std::max_element(dilation.begin(), dilation.end()) > 1;
  return {dilated ? handles().gather.call(input, winners, axes, std::nullopt, layout).abs()
                  : magnitudes};
}

SizePerAxis unpooled_size(const Call& call) {
  if (!call.has(kKernelSize)) return call.sizes(kOutputSize, 0);
  const PerAxis<int64_t> kernel = call.steps(kKernelSize, 1);
  const PerAxis<int64_t> stride = call.strides();
  const PerAxis<int64_t> padding = call.steps(kPadding, 0);
  call.check_input();
  const c10::IValue& given = call[kOutputSize];
  const auto list = given.isNone() ? c10::ArrayRef<c10::IValue>() : given.toListRef();
  const auto rank = static_cast<size_t>(call.rank());
  TORCH_CHECK_VALUE(given.isNone() || list.size() == rank || list.size() == rank + 2, call.op(),
                    "(): output_size must have ", rank, " or ", rank + 2, " sizes, but got ",
                    given);
  SizePerAxis sizes;
  for (int64_t a = 0; a < call.rank(); ++a) {
    const c10::SymInt usual = (call.input_size(a) - 1) * stride[a] + (kernel[a] - 2 * padding[a]);
    const c10::SymInt& size =
        sizes.emplace_back(list.empty() ? usual : list[list.size() - rank + a].toSymInt());
    const c10::SymBool near =
        size.sym_gt(usual - stride[a]).sym_and(size.sym_lt(usual + stride[a]));
    TORCH_CHECK_VALUE(near.expect_true(__FILE__, __LINE__), call.op(), "(): output_size ", given,
                      " must lie strictly between ", usual - stride[a], " and ", usual + stride[a],
                      " on axis ", a);
    TORCH_SYM_CHECK(size.sym_ge(0), call.op(),
                    "(): the output's size must not be negative, but is ", size, " on axis ", a);
  }
  return sizes;
}

Pooled max_unpool(const Call& call, Wanted /*wanted*/) {
  const SizePerAxis size = unpooled_size(call);
  call.check_input();
  if (std::ranges::any_of(size, [](const c10::SymInt& each) { return each.maybe_as_int() == 0; })) {
    // No index fits an empty plane, and torch looks at none.
    const at::Tensor nothing = call.input().flatten(-call.rank()).narrow(-1, 0, 0);
    return {nothing.unflatten_symint(-1, size).clone()};
  }
  const bool keeps_channels_last = call.rank() == 2 && call.is_batched() && !call.input().is_cuda();
  return {handles().unpool.call(call.input(), call[kIndices].toTensor(), size,
                                layout_if(keeps_channels_last))};
}

}  // namespace fastpool::ops
