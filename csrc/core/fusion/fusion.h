// A batch norm and an activation that come before a max, and are computed after it.
//
// The norm of a channel is `(x - mean) * scale + shift`, and no activation here ever falls. So the
// largest result in a window comes from its largest `x * sign(scale)`: the pool can go first, and
// leave the rest to do on its few results.
//
//   forward    statistics of x  ->  max of x * sign  ->  norm and activation of each winner
//   backward   two sums over the winners  ->  routed gradient * scale + the statistics' share
#pragma once

#include <cstdint>

namespace fastpool {

// Compiled programs store these numbers.
enum class Activation : uint8_t { kNone, kRelu, kRelu6, kLeakyRelu, kCount };

// What the forward works out for each channel. The variance is the unbiased one of a batch.
// Winners are kept as the max saw them, mirrored where the scale is negative, so they have a mean
// and a scale of their own.
enum Factor : uint8_t {
  kMean,
  kVariance,
  kInverseDeviation,
  kScale,
  kShift,
  kSign,
  kWinnerMean,
  kWinnerScale,
  kFactors
};

// And the backward: the statistics add `(x - mean) * slope + offset` to the input's gradient.
enum BatchTerm : uint8_t { kBatchSlope, kBatchOffset, kBatchTerms };

// Each array has one number for each channel, in float32 or wider.
struct Fusion {
  Activation activation = Activation::kNone;
  double negative_slope = 0;

  // Element `i` of a dense tensor is in channel `i / period % channels`. The period is a number of
  // pixels with the channels first, and 1 with the channels last.
  int64_t channels = 1;
  bool channels_last = false;
  int64_t batch = 1;
  int64_t planes_per_channel = 1;  // more where an axis that is not pooled has joined the planes

  void* factors = nullptr;  // a row for each `Factor`, or null without a norm
  bool uses_batch_stats = false;
  double eps = 0;

  // Forward. Each may be null, but for the statistics if the batch's are not used.
  const void* weight = nullptr;
  const void* bias = nullptr;
  const void* mean = nullptr;
  const void* variance = nullptr;

  // Backward.
  void* weight_gradient = nullptr;
  void* bias_gradient = nullptr;
  void* batch_terms = nullptr;  // a row for each `BatchTerm`

  bool has_norm() const { return factors != nullptr; }
};

// Where the channels lie in a tensor of `elements`.
struct ChannelLayout {
  int64_t channels, period, per_channel;

  ChannelLayout(const Fusion& fusion, int64_t elements)
      : channels(fusion.channels),
        period(fusion.channels_last ? 1 : elements / (fusion.batch * channels)),
        per_channel(elements / channels) {}

  // The offset of a channel's element number `item`.
  constexpr int64_t at(int64_t channel, int64_t item) const {
    return (item / period * channels + channel) * period + item % period;
  }
};

}  // namespace fastpool
