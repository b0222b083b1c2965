// Registers the catalogue as `torch.ops.fastpool`. The ops are composites of the primitives, and
// take their derivatives, shapes and batching from those.
#include <ATen/autocast_mode.h>
#include <torch/library.h>

#include <span>

#include "ops/fallback.h"

namespace fastpool::ops {
namespace {

using torch::jit::Stack;

class Composite final : public c10::OperatorKernel {
 public:
  Composite(const PublicOp& op, const c10::FunctionSchema& schema)
      : op_(op),
        name_(op.name.substr(0, op.name.find("_values"))),
        positions_(schema),
        argument_count_(schema.arguments().size()) {}

  void operator()(const c10::OperatorHandle& /*handle*/, c10::DispatchKeySet /*keys*/,
                  Stack* stack) const {
    const Call call(name_.c_str(), op_.rank, positions_, torch::jit::last(*stack, argument_count_));
    op_.leave_on(*stack, argument_count_, run(call));
  }

 private:
  Pooled run(const Call& call) const {
    if (op_.takes_any_tensor) return op_.run(call, op_.wanted);
    const at::Tensor& input = call.input();
    const bool served = is_served(input);
    const bool typed = accepts(op_.accepts, input.scalar_type());
    // torch's Lp takes int64, by way of a truncated average.
    const bool prefers_torch = !served || (is_subclass(input) && !subclass_takes_ours(input)) ||
                               (op_.run == lp_pool && input.scalar_type() == at::kLong);
    if (prefers_torch && torch_can_run(op_, call)) return run_in_torch(op_, call);
    TORCH_CHECK_NOT_IMPLEMENTED(served, name_, "(): input is a ", input.toString(),
                                ", which only torch can pool, and torch has no such pooling");
    TORCH_CHECK_NOT_IMPLEMENTED(typed, name_, "(): not implemented for input of dtype ",
                                input.scalar_type());
    return op_.run(call, op_.wanted);
  }

  const PublicOp& op_;
  std::string name_;  // as its callers know it
  Positions positions_;
  size_t argument_count_;
};

template <c10::DeviceType kDevice>
void run_in_float32(const c10::OperatorHandle& op, Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard guard(
      at::autocast::get_autocast_dispatch_key_from_device_type(kDevice));
  const auto arguments = std::span(*stack).last(op.schema().arguments().size());
  // An infinite Lp norm is a max, which CUDA's autocast leaves alone.
  const bool is_max = arguments[1].isDouble() && std::isinf(arguments[1].toDouble());
  for (c10::IValue& argument : arguments) {
    if (argument.isTensor() && !(is_max && kDevice == c10::DeviceType::CUDA)) {
      check_storage(op.operator_name().name.c_str(), "a tensor", argument.toTensor());
      argument = at::autocast::cached_cast(at::kFloat, argument.toTensor(), kDevice);
    }
  }
  op.callBoxed(stack);
}

}  // namespace

TORCH_LIBRARY(fastpool, library) {
  using c10::DispatchKey;
  using torch::CppFunction;
  for (const PublicOp& op : catalogue()) {
    const c10::FunctionSchema schema = torch::schema(op.schema().c_str());
    library.def(c10::FunctionSchema(schema), {at::Tag::pt2_compliant_tag});
    const auto implement = [&](DispatchKey key, CppFunction kernel) {
      library.impl(op.full_name().c_str(), torch::dispatch(key, std::move(kernel)));
    };
    for (const DispatchKey key : {DispatchKey::CompositeImplicitAutograd,
                                  DispatchKey::CompositeImplicitAutogradNestedTensor,
                                  DispatchKey::FuncTorchBatchedDecomposition}) {
      implement(key, CppFunction::makeFromBoxedFunctor(std::make_unique<Composite>(op, schema)));
    }
    if (op.float32_on_cpu) {
      implement(DispatchKey::AutocastCPU,
                CppFunction::makeFromBoxedFunction<&run_in_float32<c10::DeviceType::CPU>>());
    }
    if (op.float32_on_cuda) {
      implement(DispatchKey::AutocastCUDA,
                CppFunction::makeFromBoxedFunction<&run_in_float32<c10::DeviceType::CUDA>>());
    }
  }
}

}  // namespace fastpool::ops
