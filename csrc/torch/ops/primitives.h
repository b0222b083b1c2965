// The primitives: the few ops that have kernels, and that every public op is made of. These
// handles call them through the dispatcher.
//
// The first argument is the only differentiable one. The last, `channels_last`, is the layout of
// the result; without it, the result follows the first argument.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>

#include <optional>
#include <tuple>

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

struct Handles {
  c10::TypedOperatorHandle<Max> max;
  c10::TypedOperatorHandle<ArgMax> argmax;
  c10::TypedOperatorHandle<ByWinners> gather, scatter;
  c10::TypedOperatorHandle<Sum> sum, sum_transposed;
  c10::TypedOperatorHandle<Lp> lp;
  c10::TypedOperatorHandle<LpWithNorms> lp_with_norms;
  c10::TypedOperatorHandle<LpBackward> lp_backward;
  c10::TypedOperatorHandle<Unpool> unpool, unpool_transposed;
};

const Handles& handles();

// The type that sums run in, and that Lp keeps its norms in.
inline at::ScalarType wide_type(at::ScalarType type) {
  return type == at::kDouble ? at::kDouble : at::kFloat;
}

constexpr at::ScalarType winner_type(Winners format) {
  return format == Winners::kOffset8   ? at::kByte
         : format == Winners::kIndex32 ? at::kInt
                                       : at::kLong;
}

}  // namespace fastpool::ops::primitive
