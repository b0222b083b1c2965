// The backward of every primitive is one call of another, with the gradient as its first argument.
//
// This is a hand-written node because torch::autograd::Function works neither under torch.func nor
// with forward-mode differentiation.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/util/FunctionRef.h>

namespace fastpool::ops {

// The arguments that follow the gradient, in this order.
struct BackwardCall {
  c10::OperatorHandle op;
  c10::SmallVector<at::Tensor, 2> tensors;
  c10::SymIntArrayRef sizes;
  c10::SmallVector<c10::IValue, 3> rest;  // constants, and perhaps one tensor first
};

// Makes `call` the way from the gradient of `output` to that of `input`. `set_tangent` runs once
// the output has its history, and before it may be saved with its tangent.
void record_backward(const at::Tensor& input, const at::Tensor& output, const BackwardCall& call,
                     c10::function_ref<void()> set_tangent);

}  // namespace fastpool::ops
