#include "ops/fused.h"

#include <ATen/ops/batch_norm.h>
#include <ATen/ops/hardtanh.h>
#include <ATen/ops/leaky_relu.h>

#include "ops/primitives.h"

namespace fastpool::ops {

Pooled fused_max_pool(const Call& call, Wanted /*wanted*/) {
  using enum Argument;
  const auto tensor = [&](Argument argument) { return call[argument].toOptional<at::Tensor>(); };
  call.check_input();
  const EncodedAxes axes =
      call.has(kOutputSize) ? call.adaptive_axes(call.sizes(kOutputSize, 0)) : call.regular_axes();
  at::Tensor x = call.input();
  if (call[kUseBatchStats].toBool() || tensor(kRunningMean)) {
    x = at::batch_norm(x, tensor(kWeight), tensor(kBias), tensor(kRunningMean), tensor(kRunningVar),
                       call[kUseBatchStats].toBool(), call[kMomentum].toDouble(),
                       call[kEps].toDouble(), /*cudnn_enabled=*/true);
  }
  const std::string& activation = call[kActivation].toStringRef();
  if (activation == "relu") x = x.relu();
  if (activation == "relu6") x = at::hardtanh(x, 0, 6);
  if (activation == "leaky_relu") x = at::leaky_relu(x, call[kNegativeSlope].toDouble());
  return {primitive::handles().max.call(x, axes, std::nullopt, false, std::nullopt)};
}

}  // namespace fastpool::ops
