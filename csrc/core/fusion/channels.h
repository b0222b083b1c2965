// The arithmetic of fusion.h for one channel, on either device.
#pragma once

#include <array>
#include <cmath>
#include <limits>

#include "core/base/element.h"
#include "core/window/taps.h"
#include "core/window/winners.h"

namespace fastpool {

// Forward, the sums of `x - pivot` and of its square. Backward, the sums of the gradient at the
// norm's result, and of that times the winner's distance from its mean.
struct ChannelSums {
  double first = 0;
  double second = 0;

  static FASTPOOL_INLINE ChannelSums none() { return {}; }
  FASTPOOL_INLINE void merge(const ChannelSums& other) {
    first += other.first;
    second += other.second;
  }
};

// A typical value of each channel. Squares about it do not cancel, however far the mean is from 0.
template <class T>
class Pivots {
 public:
  Pivots(const void* input, ChannelLayout layout)
      : input_(static_cast<const T*>(input)), period_(layout.period) {
    // Such fractions seldom land on the edge of an image, which is not typical.
    const std::array fractions{0.236068, 0.618034, 0.854102};
    for (size_t i = 0; i < fractions.size(); ++i) {
      at_[i] = layout.at(
          0, static_cast<int64_t>(fractions[i] * static_cast<double>(layout.per_channel)));
    }
  }

  // The median of three elements.
  FASTPOOL_INLINE Wide<T> operator[](int64_t channel) const {
    const auto sample = [&](int i) {
      return static_cast<Wide<T>>(input_[at_[i] + channel * period_]);
    };
    const Wide<T> a = sample(0);
    const Wide<T> b = sample(1);
    const Wide<T> median = std::max(std::min(a, b), std::min(std::max(a, b), sample(2)));
    return std::isfinite(median) ? median : 0;
  }

 private:
  const T* input_;
  int64_t period_;
  int64_t at_[3];
};

// Turns the sums of a channel into its numbers in the fusion's arrays.
template <class T>
class ChannelFinisher {
  using Scalar = Wide<T>;

 public:
  explicit ChannelFinisher(const Problem& problem)
      : fusion_(*problem.fusion),
        forward_(problem.direction == Direction::kForward),
        layout_(fusion_, problem.geometry.source_count(Direction::kForward)),
        pivots_(problem.source, layout_) {}

  FASTPOOL_INLINE void operator()(int64_t channel, ChannelSums sums) const {
    forward_ ? write_factors(channel, sums) : write_gradients(channel, sums);
  }

 private:
  static FASTPOOL_INLINE double read(const void* array, int64_t at, double if_null = 0) {
    return array == nullptr ? if_null : static_cast<const Scalar*>(array)[at];
  }
  // The CPU's rounding to bfloat16 needs the plainest NaN.
  FASTPOOL_INLINE void write(void* rows, int row, int64_t channel, double value) const {
    static_cast<Scalar*>(rows)[row * fusion_.channels + channel] =
        std::isnan(value) ? std::numeric_limits<Scalar>::quiet_NaN() : static_cast<Scalar>(value);
  }

  FASTPOOL_INLINE void write_factors(int64_t channel, ChannelSums sums) const {
    double mean = read(fusion_.mean, channel);
    double variance = read(fusion_.variance, channel);
    double unbiased = variance;
    if (fusion_.uses_batch_stats) {
      const auto count = static_cast<double>(layout_.per_channel);
      const double drift = sums.first / count;
      mean = pivots_[channel] + drift;
      variance = std::max(sums.second / count - drift * drift, 0.0);
      unbiased = variance * count / (count - 1);
    }
    const double inverse_deviation = 1 / std::sqrt(variance + fusion_.eps);
    const auto scale = static_cast<Scalar>(read(fusion_.weight, channel, 1) * inverse_deviation);
    write(fusion_.factors, kMean, channel, mean);
    write(fusion_.factors, kVariance, channel, unbiased);
    write(fusion_.factors, kInverseDeviation, channel, inverse_deviation);
    write(fusion_.factors, kScale, channel, scale);
    write(fusion_.factors, kShift, channel, read(fusion_.bias, channel));
    write(fusion_.factors, kWinnerMean, channel, scale < 0 ? -mean : mean);
    write(fusion_.factors, kWinnerScale, channel, std::abs(scale));
    // Times zero, every finite tap ties and the first wins, as after the norm itself.
    write(fusion_.factors, kSign, channel, scale > 0 ? 1 : scale < 0 ? -1 : 0);
  }

  FASTPOOL_INLINE void write_gradients(int64_t channel, ChannelSums sums) const {
    const double inverse_deviation =
        read(fusion_.factors, kInverseDeviation * fusion_.channels + channel);
    const double scale = read(fusion_.factors, kScale * fusion_.channels + channel);
    const double per_element = -scale / static_cast<double>(layout_.per_channel);
    const double of_weight = (scale < 0 ? -sums.second : sums.second) * inverse_deviation;
    write(fusion_.weight_gradient, 0, channel, of_weight);
    write(fusion_.bias_gradient, 0, channel, sums.first);
    write(fusion_.batch_terms, kBatchSlope, channel, per_element * of_weight * inverse_deviation);
    write(fusion_.batch_terms, kBatchOffset, channel, per_element * sums.first);
  }

  Fusion fusion_;
  bool forward_;
  ChannelLayout layout_;
  Pivots<T> pivots_;
};

// The max of `x * 0` says where its winner is, but not what it is, which the weight's gradient
// needs.
template <class T>
class LostWinners {
 public:
  explicit LostWinners(const Problem& problem)
      : problem_(problem),
        signs_(static_cast<const Wide<T>*>(problem.fusion->factors) +
               kSign * problem.fusion->channels),
        layout_(*problem.fusion, problem.geometry.result_count(Direction::kForward)),
        places_(problem.geometry, Direction::kForward) {
    problem_.result = problem.winning_inputs;
  }

  // Fetches every `step`th winner of the channel, if they were lost.
  FASTPOOL_INLINE void restore(int64_t channel, int64_t first, int64_t step) const {
    if (signs_[channel] != 0) return;
    for (int64_t item = first; item < layout_.per_channel; item += step) {
      gather_winner<Signed<sizeof(T)>>(problem_, places_, layout_.at(channel, item));
    }
  }

 private:
  Problem problem_;
  const Wide<T>* signs_;
  ChannelLayout layout_;
  Places<int64_t> places_;
};

}  // namespace fastpool
