// Lp pooling is a sum between two elementwise maps, forward and backward.
#pragma once

#include <cmath>
#include <limits>

#include "core/api.h"

namespace fastpool {

// `pow` costs tens of instructions, and the usual exponents need none of them.
template <class L>
class Exponent {
  using Value = typename L::Value;
  using Scalar = typename L::Scalar;

 public:
  explicit Exponent(double exponent)
      : exponent_(static_cast<Scalar>(exponent)),
        halves_(std::abs(exponent) <= kLargestPlain && std::floor(2 * exponent) == 2 * exponent
                    ? static_cast<int>(2 * exponent)
                    : kNotPlain) {}

  FASTPOOL_INLINE Value raise(Value base) const {
    if (halves_ == 4) return base * base;
    if (halves_ == 2) return base;
    if (halves_ == 1) return L::sqrt(base);
    if (halves_ == 6) return base * base * base;
    if (halves_ == kNotPlain) return L::pow(base, L::splat(exponent_));
    Value result = halves_ % 2 != 0 ? L::sqrt(base) : L::splat(1);
    for (int left = halves_ < 0 ? -halves_ : halves_; left > 1; left -= 2) result = result * base;
    return halves_ < 0 ? L::splat(1) / result : result;
  }

 private:
  static constexpr double kLargestPlain = 4;  // each multiplication adds a rounding
  static constexpr int kNotPlain = std::numeric_limits<int>::max();
  Scalar exponent_;
  int halves_;  // twice the exponent
};

// `count` is the window's `Counted::kPaddedTapsUnlessEmpty`.
template <class L>
class Lp {
  using Value = typename L::Value;
  using Scalar = typename L::Scalar;

 public:
  explicit Lp(const Problem& problem)
      : power_(problem.power),
        root_(1 / problem.power),
        power_slope_(problem.power - 1),
        root_slope_(1 - problem.power),
        norm_of_zero_sum_(problem.power > 0 ? 0 : std::numeric_limits<Scalar>::infinity()) {
    for (const Axis<int64_t>& axis : problem.geometry.axes) {
      volume_ *= static_cast<Scalar>(axis.kernel);
    }
  }

  FASTPOOL_INLINE Value term(Value input) const { return power_.raise(input); }

  FASTPOOL_INLINE Value norm(Value sum, Value count) const {
    return zero_where_equal(count, L::zero(), root_.raise(sum * scale(count)));
  }

  // What one window adds to the gradient of each of its terms, over p.
  FASTPOOL_INLINE Value window_slope(Value gradient, Value norm, Value count) const {
    const Value slope = gradient * scale(count) * root_slope_.raise(norm);
    return zero_where_equal(norm, L::splat(norm_of_zero_sum_), slope);
  }

  FASTPOOL_INLINE Value input_gradient(Value slopes, Value input) const {
    return zero_where_equal(slopes, L::zero(), slopes * power_slope_.raise(input));
  }

 private:
  FASTPOOL_INLINE Value scale(Value count) const { return L::splat(volume_) / count; }

  static FASTPOOL_INLINE Value zero_where_equal(Value a, Value b, Value otherwise) {
    return L::select(L::equal(a, b), L::zero(), otherwise);
  }

  Exponent<L> power_, root_, power_slope_, root_slope_;
  Scalar norm_of_zero_sum_;
  Scalar volume_ = 1;
};

}  // namespace fastpool
