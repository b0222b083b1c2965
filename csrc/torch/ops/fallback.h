// Tensors that fastpool has no kernel for go to torch's op.
#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "ops/catalogue.h"

namespace fastpool::ops {

// Whether this is a dense tensor on a device that this build has kernels for. Warns once about a
// CUDA tensor in a build without CUDA.
bool is_served(const at::Tensor& tensor);

// Whether Python's `__torch_dispatch__` handles this tensor's ops.
inline bool is_subclass(const at::Tensor& tensor) {
  return tensor.key_set().has(c10::DispatchKey::Python);
}

// A subclass may know torch's ops and not ours. The hook says whether it takes ours, either in the
// place of torch's op `replaced` or, if that is empty, when they were called by name.
using SubclassHook = bool (*)(const at::Tensor& tensor, const std::string& replaced);
FASTPOOL_API void set_subclass_hook(SubclassHook hook);
bool subclass_takes_ours(const at::Tensor& tensor, const std::string& replaced = "");

// Whether torch's op can take these arguments.
bool torch_can_run(const PublicOp& op, const Call& call);
Pooled run_in_torch(const PublicOp& op, const Call& call);

c10::OperatorHandle aten_op(const std::string& name);

// Gives each argument of aten's op the changed one, or the call's argument, of the same name.
using ChangedArguments = std::vector<std::pair<std::string_view, c10::IValue>>;
torch::jit::Stack arguments_for(const c10::OperatorHandle& op, const Call& call,
                                const ChangedArguments& changed = {});

}  // namespace fastpool::ops
