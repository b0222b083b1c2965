// The backward of every primitive is one call of another, with the gradient as its first argument.
//
// This is a hand-written node because torch::autograd::Function works neither under torch.func nor
// with forward-mode differentiation.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

namespace fastpool::ops {

// The arguments that follow the gradient, in this order.
struct BackwardCall {
  c10::OperatorHandle op;
  c10::SmallVector<at::Tensor, 2> tensors;
  c10::SymIntArrayRef sizes;
  c10::SmallVector<c10::IValue, 3> rest;  // constants, and perhaps one tensor first
};

// Makes `call` the way from the gradient of `output` to those of `inputs`, one for each of its
// results.
void record_backward(at::TensorList inputs, const at::Tensor& output, const BackwardCall& call);

}  // namespace fastpool::ops
