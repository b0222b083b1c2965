#include "ops/fused.h"

#include <ATen/autocast_mode.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/hardtanh.h>
#include <ATen/ops/leaky_relu.h>

#include "ops/differentiate.h"
#include "ops/fallback.h"

namespace fastpool::ops {
namespace {

Activation activation_of(const Call& call) {
  constexpr std::array<std::string_view, static_cast<size_t>(Activation::kCount)> kActivations{
      "none", "relu", "relu6", "leaky_relu"};
  const std::string& name = call[Argument::kActivation].toStringRef();
  const auto* const found = std::ranges::find(kActivations, name);
  TORCH_CHECK_VALUE(found != kActivations.end(), call.op(),
                    "(): activation must be 'none', 'relu', 'relu6' or 'leaky_relu', but got '",
                    name, "'");
  return static_cast<Activation>(found - kActivations.begin());
}

// Whether the fused kernels and their hand-written backward can take this tensor.
bool is_plain(const at::Tensor& tensor) {
  constexpr c10::DispatchKeySet kTransforms{c10::DispatchKey::FuncTorchBatched,
                                            c10::DispatchKey::FuncTorchGradWrapper,
                                            c10::DispatchKey::Batched};
  return is_served(tensor) && !tensor.key_set().has_any(kTransforms) &&
         !primitive::tangent_of(tensor).defined() &&
         (!is_subclass(tensor) || subclass_takes_ours(tensor, "fastpool::_fused_max"));
}

class Chain {
  using enum Argument;

 public:
  explicit Chain(const Call& call)
      : call_(call),
        input_(call.input()),
        weight_(call[kWeight].toOptional<at::Tensor>()),
        bias_(call[kBias].toOptional<at::Tensor>()),
        mean_(call[kRunningMean].toOptional<at::Tensor>()),
        variance_(call[kRunningVar].toOptional<at::Tensor>()),
        use_batch_stats_(call[kUseBatchStats].toBool()),
        has_norm_(use_batch_stats_ || mean_),
        activation_(activation_of(call)),
        slope_(call[kNegativeSlope].toDouble()) {
    call.check_input();
    TORCH_CHECK_VALUE(mean_.has_value() == variance_.has_value(), call.op(),
                      "(): running_mean and running_var go together");
    TORCH_CHECK_VALUE(has_norm_ || !(weight_ || bias_), call.op(),
                      "(): weight and bias need running statistics, or use_batch_stats=True");
    TORCH_CHECK_VALUE(!use_batch_stats_ || input_.sym_numel() != input_.sym_size(1), call.op(),
                      "(): batch statistics need more than 1 value per channel, but got shape ",
                      input_.sym_sizes());
    for (const auto* const tensor : {&weight_, &bias_, &mean_, &variance_}) {
      if (*tensor) check_storage(call.op(), "a tensor of the norm", **tensor);
    }
    check_storage(call.op(), "input", input_);
    axes_ = call.has(kOutputSize) ? call.adaptive_axes(call.sizes(kOutputSize, 0))
                                  : call.regular_axes();
  }

  at::Tensor run() const {
    return can_pool_first() && can_differentiate() ? fused() : pooled(activated(normalised()));
  }

 private:
  bool can_differentiate() const {
    const bool for_backward = needs_backward(input_) || (weight_ && needs_backward(*weight_)) ||
                              (bias_ && needs_backward(*bias_));
    return !for_backward || primitive::has_fused_backward(
                                Axes(call_.op(), axes_).smallest_winners(), has_norm_, activation_);
  }

  // Arguments that are wrong are also left to the steps apart, which raise torch's errors.
  bool can_pool_first() const {
    if (!is_plain(input_) || !accepts(Accepts::kFloats, input_.scalar_type())) return false;
    if (activation_ == Activation::kLeakyRelu && !(slope_ > 0 && std::isfinite(slope_)))
      return false;
    const Axes axes(call_.op(), axes_);
    for (int64_t a = 0; a < axes.rank(); ++a) {
      // A dilated window may be empty, and the max of nothing has no norm.
      if (axes[a].dilation > 1 || axes[a].output == 0) return false;
    }
    if (call_.batch_size() == 0) return false;
    if (!has_norm_) return activation_ != Activation::kNone && !pools_in_float32();
    std::optional<at::ScalarType> type;
    for (const auto* const given : {&weight_, &bias_, &mean_, &variance_}) {
      if (!*given) continue;
      const at::Tensor& tensor = **given;
      if (!is_plain(tensor) || tensor.device() != input_.device() || tensor.dim() != 1 ||
          tensor.sym_size(0) != input_.sym_size(1) ||
          type.value_or(tensor.scalar_type()) != tensor.scalar_type()) {
        return false;
      }
      type = tensor.scalar_type();
    }
    const bool has_fixed_stats =
        !mean_ || !variance_ || !(mean_->requires_grad() || variance_->requires_grad());
    return call_.is_batched() && has_fixed_stats && call_[kEps].toDouble() > 0 &&
           (!type || type == input_.scalar_type() || type == wide());
  }

  at::ScalarType wide() const { return primitive::wide_type(input_.scalar_type()); }

  // As autocast runs torch's max.
  bool pools_in_float32() const {
    return call_.rank() == 3 && input_.is_cpu() && input_.scalar_type() != wide() &&
           at::autocast::is_autocast_enabled(at::kCPU);
  }

  at::Tensor fused() const {
    const auto widened = [&](const std::optional<at::Tensor>& tensor) {
      return tensor ? std::optional(tensor->to(wide())) : std::nullopt;
    };
    // In 1d, torch's norm gives a contiguous result.
    const bool keeps_layout =
        max_keeps_channels_last(call_, {}) && !(has_norm_ && call_.rank() == 1);
    const auto [output, winners, winning_inputs, factors] = primitive::handles().fused_max.call(
        input_, widened(weight_), widened(bias_), use_batch_stats_ ? std::nullopt : widened(mean_),
        use_batch_stats_ ? std::nullopt : widened(variance_), axes_, use_batch_stats_,
        call_[kEps].toDouble(), static_cast<int64_t>(activation_), slope_, /*for_backward=*/false,
        keeps_layout ? std::nullopt : std::optional(false));
    if (use_batch_stats_ && mean_ && variance_) {
      update(*mean_, factors[kMean]);
      update(*variance_, factors[kVariance]);
    }
    return pools_in_float32() ? output.to(at::kFloat) : output;
  }

  void update(const at::Tensor& running, const at::Tensor& of_batch) const {
    const at::Tensor updated = running.to(wide()).lerp_(of_batch, call_[kMomentum].toDouble());
    if (running.scalar_type() != wide()) running.copy_(updated);
  }

  at::Tensor normalised() const {
    if (!has_norm_) return input_;
    return at::batch_norm(input_, weight_, bias_, mean_, variance_, use_batch_stats_,
                          call_[kMomentum].toDouble(), call_[kEps].toDouble(),
                          at::globalContext().userEnabledCuDNN());
  }

  at::Tensor activated(const at::Tensor& z) const {
    if (activation_ == Activation::kRelu) return z.relu();
    if (activation_ == Activation::kRelu6) return at::hardtanh(z, 0, 6);
    return activation_ == Activation::kLeakyRelu ? at::leaky_relu(z, slope_) : z;
  }

  // By the public op, which knows what to do with every kind of tensor.
  at::Tensor pooled(const at::Tensor& tensor) const {
    const bool is_adaptive = call_.has(kOutputSize);
    const std::string name = c10::str("fastpool::", is_adaptive ? "adaptive_" : "", "max_pool",
                                      call_.rank(), is_adaptive ? "d_values" : "d");
    const char* const overload = call_.has(kPaddingAfter)                     ? "per_side"
                                 : !is_adaptive && call_[kPadding].isString() ? "mode"
                                                                              : "";
    const c10::OperatorHandle op =
        c10::Dispatcher::singleton().findSchemaOrThrow(name.c_str(), overload);
    torch::jit::Stack stack = arguments_for(op, call_, {{"self", tensor}});
    op.callBoxed(stack);
    return std::move(stack[0]).toTensor();
  }

  const Call& call_;
  const at::Tensor& input_;
  std::optional<at::Tensor> weight_, bias_, mean_, variance_;
  bool use_batch_stats_, has_norm_;
  Activation activation_;
  double slope_;
  EncodedAxes axes_;
};

}  // namespace

Pooled fused_max_pool(const Call& call, Wanted /*wanted*/) {
  return {Chain(call).run()};
}

}  // namespace fastpool::ops
