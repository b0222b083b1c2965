// The primitives: the few ops that have kernels, and that every public op is made of. These
// handles call them through the dispatcher.
//
// The first argument is the only differentiable one, but for a norm's parameters. The last,
// `channels_last`, is the layout of the result; without it, the result follows the first argument.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <tuple>

#include "core/fusion/fusion.h"
#include "core/window/geometry.h"

namespace fastpool::ops::primitive {

using at::Tensor;
using Sizes = c10::SymIntArrayRef;
using Samples = const std::optional<Tensor>&;
using ChannelsLast = std::optional<bool>;

using Max = Tensor(const Tensor&, Sizes, Samples, bool, ChannelsLast);
using ArgMax = std::tuple<Tensor, Tensor>(const Tensor&, Sizes, Samples, bool, bool, at::ScalarType,
                                          ChannelsLast);
using ByWinners = Tensor(const Tensor&, const Tensor&, Sizes, Samples, ChannelsLast);
using Sum = Tensor(const Tensor&, Sizes, bool, std::optional<int64_t>, ChannelsLast);
using Lp = Tensor(const Tensor&, Sizes, double, ChannelsLast);
using LpWithNorms = std::tuple<Tensor, Tensor>(const Tensor&, Sizes, double, ChannelsLast);
using LpBackward = Tensor(const Tensor&, const Tensor&, const Tensor&, Sizes, double, ChannelsLast);
using Unpool = Tensor(const Tensor&, const Tensor&, Sizes, ChannelsLast);
using Optional = const std::optional<Tensor>&;
// The output, and for the backward the winners, the inputs that won, and the norm's factors.
using FusedResults = std::tuple<Tensor, Tensor, Tensor, Tensor>;
using FusedMax = FusedResults(const Tensor&, Optional, Optional, Optional, Optional, Sizes, bool,
                              double, int64_t, double, bool, ChannelsLast);
// The gradients of the input, the weight and the bias.
using FusedGradients = std::tuple<Tensor, Tensor, Tensor>;
using FusedMaxBackward = FusedGradients(const Tensor&, const Tensor&, const Tensor&, const Tensor&,
                                        const Tensor&, Sizes, Optional, bool, double, int64_t,
                                        double, ChannelsLast);

struct Handles {
  c10::TypedOperatorHandle<Max> max;
  c10::TypedOperatorHandle<ArgMax> argmax;
  c10::TypedOperatorHandle<ByWinners> gather, scatter;
  c10::TypedOperatorHandle<Sum> sum, sum_transposed;
  c10::TypedOperatorHandle<Lp> lp;
  c10::TypedOperatorHandle<LpWithNorms> lp_with_norms;
  c10::TypedOperatorHandle<LpBackward> lp_backward;
  c10::TypedOperatorHandle<Unpool> unpool, unpool_transposed;
  c10::TypedOperatorHandle<FusedMax> fused_max;
  c10::TypedOperatorHandle<FusedMaxBackward> fused_max_backward;
};

const Handles& handles();

// Undefined if it was left out.
inline Tensor given(Optional tensor) {
  return tensor.value_or(Tensor());
}

inline bool is_given(Optional tensor) {
  return given(tensor).defined();
}

// The type that sums run in, and that Lp keeps its norms in.
inline at::ScalarType wide_type(at::ScalarType type) {
  return type == at::kDouble ? at::kDouble : at::kFloat;
}

// Without a norm, all that is kept is each window's winner, or that it has none. And a leak rounds,
// so only torch's order of the steps would give the bits of its gradient.
constexpr bool has_fused_backward(Winners format, bool has_norm, Activation activation) {
  return (format == Winners::kOffset8 || format == Winners::kIndex32) &&
         (has_norm || activation != Activation::kLeakyRelu);
}

constexpr at::ScalarType winner_type(Winners format) {
  return format == Winners::kOffset8   ? at::kByte
         : format == Winners::kIndex32 ? at::kInt
                                       : at::kLong;
}

}  // namespace fastpool::ops::primitive
