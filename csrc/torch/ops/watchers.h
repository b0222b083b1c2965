// What can see more of a call than its result. While one of these is there, a call of torch's op
// must look like torch's from top to bottom, and only the kernel under it may be ours.
#pragma once

#include <ATen/SavedTensorHooks.h>
#include <ATen/core/Tensor.h>
#include <ATen/core/grad_mode.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>

namespace fastpool::ops {

inline bool needs_backward(const at::Tensor& tensor) {
  return at::GradMode::is_enabled() && tensor.requires_grad();
}

// FLOP counters, tracers and selective checkpointing know ops by their names.
inline bool has_dispatch_mode() {
  return c10::impl::TorchDispatchModeTLS::stack_len() > 0;
}

// Checkpointing matches the tensors of a forward with those of its recomputation by their position
// alone, and fastpool may be on for one and off for the other.
inline bool saves_through_hooks(const at::Tensor& input) {
  return needs_backward(input) && !at::SavedTensorDefaultHooks::get_tls_state().stack.empty();
}

}  // namespace fastpool::ops
