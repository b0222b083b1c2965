// Our kernels under torch's own autograd nodes. A forward that ran our kernel leaves a claim on its
// node, and torch's backward op honours the claim of the node that calls it.
#pragma once

#include "ops/arguments.h"

namespace fastpool::ops {

class BackwardClaim {
 public:
  explicit BackwardClaim(const Call& forward);
  void attach_to(const at::Tensor& output);

 private:
  at::Tensor samples_;  // torch's fractional backward is not given them
};

// The input's gradient for a call of one of torch's backward ops, or nothing if it is not claimed.
at::Tensor claimed_backward(const Call& call, const at::Tensor& gradient);

}  // namespace fastpool::ops
