// What the derivatives of all the primitives share.
#pragma once

#include <ATen/core/LegacyTypeDispatch.h>

#include "ops/axes.h"
#include "ops/backward_node.h"
#include "ops/layout.h"
#include "ops/primitives.h"
#include "ops/watchers.h"

namespace fastpool::ops::primitive {

inline const Tensor& tangent_of(const Tensor& tensor) {
  return tensor._fw_grad(/*level=*/0);
}

inline bool is_differentiated(const Tensor& tensor) {
  return needs_backward(tensor) || tangent_of(tensor).defined();
}

inline int64_t rank_of(Sizes axes) {
  return static_cast<int64_t>(axes.size() / kAxisFields);
}

template <class Handle, class... Arguments>
auto below_autograd(const Handle& op, c10::DispatchKeySet keys, const Arguments&... arguments) {
  const at::AutoDispatchBelowADInplaceOrView guard;
  return op.redispatch(keys & c10::after_ADInplaceOrView_keyset, arguments...);
}

// `backward()` gives all but the last argument, which makes the gradient follow the input's layout.
template <class Backward, class Tangent>
Tensor differentiate(const Tensor& input, Tensor output, int64_t rank, Backward backward,
                     Tangent tangent) {
  if (needs_backward(input)) {
    BackwardCall call = backward();
    call.rest.emplace_back(is_channels_last(input, rank));
    record_backward(input, output, call);
  }
  if (tangent_of(input).defined()) {
    output._set_fw_grad(tangent(tangent_of(input)), /*level=*/0, /*is_inplace_op=*/false);
  }
  return output;
}

inline Tensor differentiate_by_winners(Direction to, const Tensor& input, Tensor output,
                                       const Tensor& winners, Sizes axes, Samples samples) {
  const auto& op = to == Direction::kForward ? handles().gather : handles().scatter;
  const auto& transpose = to == Direction::kForward ? handles().scatter : handles().gather;
  // Samples only place the windows.
  const auto fixed =
      samples && samples->defined() ? std::optional(samples->detach()) : std::nullopt;
  return differentiate(
      input, std::move(output), rank_of(axes),
      [&] { return BackwardCall{transpose, {winners}, axes, {fixed}}; },
      [&](const Tensor& tangent) { return op.call(tangent, winners, axes, fixed, std::nullopt); });
}

}  // namespace fastpool::ops::primitive
