#include "ops/aten_backward.h"

#include <ATen/TensorSubclassLikeUtils.h>
#include <torch/csrc/autograd/function.h>

#include "ops/layout.h"
#include "ops/pooling.h"
#include "ops/primitives.h"

namespace fastpool::ops {
namespace {

using enum Argument;
using primitive::handles;

// A hook that does nothing is the one thing that a node will carry for us, for as long as it lives.
struct ClaimHook final : torch::autograd::FunctionPostHook {
  at::Tensor samples;

  explicit ClaimHook(at::Tensor forward_samples) : samples(std::move(forward_samples)) {}

  torch::autograd::variable_list operator()(
      const torch::autograd::variable_list& outputs,
      const torch::autograd::variable_list& /*inputs*/) override {
    return outputs;
  }
  void compiled_args(torch::dynamo::autograd::CompiledNodeArgs& /*args*/) const override {}
};

const ClaimHook* claim_of_running_node() {
  const auto node = torch::autograd::get_current_node();
  if (!node) return nullptr;
  for (const auto& hook : node->post_hooks()) {
    if (const auto* const claim = dynamic_cast<const ClaimHook*>(hook.get())) return claim;
  }
  return nullptr;
}

// A transform or a subclass may have reshaped or sharded everything else since the forward.
bool samples_fit(const Call& call, const at::Tensor& samples) {
  return !at::isTensorSubclassLike(samples) && samples.size(1) == call.input_size(-1) &&
         samples.size(0) >= call.batch_size();
}

}  // namespace

BackwardClaim::BackwardClaim(const Call& forward) {
  if (forward.has(kRandomSamples)) samples_ = forward[kRandomSamples].toTensor();
}

void BackwardClaim::attach_to(const at::Tensor& output) {
  if (const auto& node = output.grad_fn()) {
    node->add_post_hook(std::make_unique<ClaimHook>(std::move(samples_)));
  }
}

at::Tensor claimed_backward(const Call& call, const at::Tensor& gradient) {
  const ClaimHook* const claim = claim_of_running_node();
  if (claim == nullptr) return {};
  std::optional<at::Tensor> samples;
  EncodedAxes axes;
  if (claim->samples.defined()) {
    if (!samples_fit(call, claim->samples)) return {};
    samples = samples_of_batch(call, claim->samples);
    axes = call.fractional_axes();
  } else if (call.has(kKernelSize)) {
    axes = call.regular_axes();
  } else {
    axes = call.adaptive_axes(gradient.sym_sizes().slice(gradient.dim() - call.rank()));
  }
  const bool channels_last = is_channels_last(call.input(), call.rank());
  if (call.has(kIndices)) {
    return handles().scatter.call(gradient, call[kIndices].toTensor(), axes, samples,
                                  channels_last);
  }
  const bool counts_padding = !call.has(kCountIncludePad) || call[kCountIncludePad].toBool();
  return handles().sum_transposed.call(gradient, axes, counts_padding, call.divisor(),
                                       channels_last);
}

}  // namespace fastpool::ops
