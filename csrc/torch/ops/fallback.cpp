#include "ops/fallback.h"

#include <ATen/TensorOperators.h>

#include <atomic>

namespace fastpool::ops {
namespace {

using enum Argument;

std::atomic<SubclassHook> subclass_hook = nullptr;

Pooled call_aten(const std::string& name, const Call& call, const ChangedArguments& changed) {
  const c10::OperatorHandle op = aten_op(name);
  torch::jit::Stack stack = arguments_for(op, call, changed);
  op.callBoxed(stack);
  return {stack[0].toTensor(), stack.size() > 1 ? stack[1].toTensor() : at::Tensor()};
}

// Later releases of torch have no named tensors.
template <class Tensor>
bool has_names(const Tensor& tensor) {
  if constexpr (requires { tensor.has_names(); }) return tensor.has_names();
  return false;
}

// torch has no Lp op, only this formula.
Pooled lp_in_torch(const PublicOp& op, const Call& call) {
  const double power = call[kNormType].toDouble();
  TORCH_CHECK_VALUE(power != 0, call.op(), "(): norm_type must not be 0");
  const at::Tensor& input = call.input();
  check_storage(call.op(), "input", input);
  if (std::isinf(power)) {
    const int sign = power > 0 ? 1 : -1;
    const std::string max = c10::str("max_pool", op.rank, "d");
    return {call_aten(max, call, {{"self", input.abs() * sign}}).values * sign};
  }
  const PerAxis<int64_t> kernel = call.steps(kKernelSize, 1);
  const bool stays_integral = !input.is_floating_point() && power == std::floor(power);
  const at::Tensor terms =
      stays_integral ? input.pow(static_cast<int64_t>(power)) : input.pow(power);
  const at::Tensor mean = call_aten(op.aten_name, call, {{"self", terms}}).values;
  const double volume = static_cast<double>(kernel[0] * kernel[1]) * static_cast<double>(kernel[2]);
  return {(mean.sign() * mean.abs().relu() * volume).pow(1 / power)};
}

Pooled unpool_in_torch(const PublicOp& op, const Call& call) {
  SizePerAxis size = unpooled_size(call);
  if (op.rank > 1) {
    const PerAxis<int64_t> stride = op.rank == 3 ? call.strides() : PerAxis<int64_t>{};
    return call_aten(op.aten_name, call,
                     {{"output_size", c10::SymIntArrayRef(size)}, {"stride", stride}});
  }
  size.emplace_back(1);
  return {call_aten(op.aten_name, call,
                    {{"self", call.input().unsqueeze(-1)},
                     {"indices", call[kIndices].toTensor().unsqueeze(-1)},
                     {"output_size", c10::SymIntArrayRef(size)}})
              .values.squeeze(-1)};
}

}  // namespace

c10::OperatorHandle aten_op(const std::string& name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(("aten::" + name).c_str(), "");
}

torch::jit::Stack arguments_for(const c10::OperatorHandle& op, const Call& call,
                                const ChangedArguments& changed) {
  torch::jit::Stack stack;
  for (const c10::Argument& argument : op.schema().arguments()) {
    const auto replaced = std::find_if(changed.begin(), changed.end(), [&](const auto& pair) {
      return pair.first == argument.name();
    });
    const c10::IValue* given =
        replaced != changed.end() ? &replaced->second : call.find(argument.name());
    c10::IValue value =
        given != nullptr ? *given : argument.default_value().value_or(c10::IValue());
    if (value.isList() && value.toListRef().size() == 1) {
      c10::impl::GenericList every_axis = value.toList().copy();
      every_axis.resize(argument.N().value_or(1), value.toListRef()[0]);
      value = every_axis;
    }
    stack.push_back(std::move(value));
  }
  return stack;
}

bool is_served(const at::Tensor& tensor) {
  if (tensor.layout() != at::kStrided || tensor.is_quantized() || tensor.is_nested() ||
      tensor.is_complex() || has_names(tensor)) {
    return false;
  }
  const at::Device device = tensor.device();
  if (device.is_cuda() && missing_cuda_reason() != nullptr) {
    TORCH_WARN_ONCE(missing_cuda_reason());
    return false;
  }
  return device.is_cpu() || device.is_cuda() || device.is_meta();
}

void set_subclass_hook(SubclassHook hook) {
  subclass_hook = hook;
}

bool subclass_takes_ours(const at::Tensor& tensor, const std::string& replaced) {
  const SubclassHook hook = subclass_hook;
  return hook != nullptr ? hook(tensor, replaced) : replaced.empty();
}

bool torch_can_run(const PublicOp& op, const Call& call) {
  if (op.aten_name.empty() || op.overload == "mode" || op.overload == "per_side") return false;
  if (op.run == max_unpool) return true;
  const PerAxis<int64_t> kernel = call.steps(kKernelSize, 1);
  const PerAxis<int64_t> padding = call.steps(kPadding, 0);
  for (int64_t a = 0; a < op.rank; ++a) {
    if (padding[a] > kernel[a] / 2) return false;
  }
  return op.run == extreme_pool || call.steps(kDilation, 1) == PerAxis<int64_t>{1, 1, 1};
}

Pooled run_in_torch(const PublicOp& op, const Call& call) {
  if (op.run == lp_pool) return lp_in_torch(op, call);
  if (op.run == max_unpool) return unpool_in_torch(op, call);
  return call_aten(op.aten_name, call, {});
}

}  // namespace fastpool::ops
