// Tensors that fastpool has no kernel for go to torch's op.
#pragma once

#include "ops/catalogue.h"

namespace fastpool::ops {

// Whether this is a dense tensor on a device that this build has kernels for. Warns once about a
// CUDA tensor in a build without CUDA.
bool is_served(const at::Tensor& tensor);

// A Python tensor subclass may know torch's ops and not ours. The hook says whether it takes ours,
// either when they were called by name or (`replacing`) in the place of torch's.
using SubclassHook = bool (*)(const at::Tensor& tensor, bool replacing);
FASTPOOL_API void set_subclass_hook(SubclassHook hook);
bool subclass_takes_ours(const at::Tensor& tensor, bool replacing);

// Whether torch's op can take these arguments.
bool torch_can_run(const PublicOp& op, const Call& call);
Pooled run_in_torch(const PublicOp& op, const Call& call);

}  // namespace fastpool::ops
