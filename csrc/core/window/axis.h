// An axis says which inputs each output reads, and which outputs read each input.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "core/base/fast_division.h"

namespace fastpool {

// Forward walks from an output to its window; backward, from an input to its readers.
enum class Direction : uint8_t { kForward, kBackward };

enum class AxisKind : uint8_t { kRegular, kAdaptive, kFractional, kCount };

// `count` positions from `first` on, `Axis::step` apart.
template <class Index>
struct Span {
  Index first = 0;
  Index count = 0;
};

// The numbers that define an axis, at any integer width.
template <class Index>
struct AxisShape {
  AxisKind kind = AxisKind::kRegular;
  Index input = 1;
  Index output = 1;
  Index kernel = 1;  // on an adaptive axis, a bound on the windows' lengths
  Index stride = 1;
  Index dilation = 1;
  Index before = 0;
  Index after = 0;

  // A winner's code is the sum over the axes of `weight` times its place: in the plane if
  // `codes_are_indices`, and otherwise in the window.
  Index weight = 1;
  bool codes_are_indices = false;

  // Fractional axes: where a plane's random sample is kept, and the precision of the arithmetic.
  uint8_t sample_slot = 0;
  bool samples_are_double = false;

  // In the source, a place on this axis does not begin where the one before it ends. Plans follow
  // this and not the strides, which differ between a batch and one of its samples.
  bool has_gaps = false;

  FASTPOOL_INLINE Index extent() const { return dilation * (kernel - 1) + 1; }
  FASTPOOL_INLINE bool is_regular() const { return kind == AxisKind::kRegular; }
  bool is_undilated() const { return is_regular() && dilation == 1; }
  FASTPOOL_INLINE bool is_identity() const {
    return is_regular() && kernel == 1 && input == output;
  }
  FASTPOOL_INLINE bool is_unit() const { return is_identity() && input == 1; }
  bool is_whole() const { return is_undilated() && kernel == input && before == 0 && output == 1; }
  bool overlaps() const { return !is_regular() || (output > 1 && extent() > stride); }
  // Only a dilation can step over the whole input.
  bool may_have_empty_windows() const { return dilation > input; }

  double mean_stride() const {
    return is_regular() ? static_cast<double>(stride)
                        : static_cast<double>(input) / static_cast<double>(output);
  }

  // A bound on the sources of one result.
  Index most_taps(Direction to) const {
    if (to == Direction::kForward) return std::min(kernel, input);
    if (kind == AxisKind::kAdaptive) return std::min(output / input + 2, output);
    const Index readers = std::min(ceil_div(extent(), stride), output);
    return is_regular() ? std::min(readers, kernel) : readers;
  }

  FASTPOOL_INLINE Index sources(Direction to) const {
    return to == Direction::kForward ? input : output;
  }
  FASTPOOL_INLINE Index results(Direction to) const {
    return to == Direction::kForward ? output : input;
  }
};

template <class Index>
class Axis : public AxisShape<Index> {
  using Shape = AxisShape<Index>;

 public:
  using Shape::after, Shape::before, Shape::dilation, Shape::input, Shape::kernel, Shape::kind,
      Shape::output, Shape::stride;

  Axis() = default;

  explicit Axis(const AxisShape<int64_t>& shape)
      : Shape{shape.kind,
              static_cast<Index>(shape.input),
              static_cast<Index>(shape.output),
              static_cast<Index>(shape.kernel),
              static_cast<Index>(shape.stride),
              static_cast<Index>(shape.dilation),
              static_cast<Index>(shape.before),
              static_cast<Index>(shape.after),
              static_cast<Index>(shape.weight),
              shape.codes_are_indices,
              shape.sample_slot,
              shape.samples_are_double,
              shape.has_gaps},
        by_step_(kind == AxisKind::kAdaptive ? input : stride),
        by_scale_(kind == AxisKind::kAdaptive ? output : 1),
        length_(kind == AxisKind::kAdaptive ? input + output - 1 : this->extent()),
        by_dilation_(dilation),
        by_period_(dilation == 1 ? 1 : dilation / std::gcd(stride, dilation)) {
    if (kind == AxisKind::kFractional && output > 1) {
      interval_ = this->samples_are_double
                      ? static_cast<double>(input - kernel) / static_cast<double>(output - 1)
                      : static_cast<float>(input - kernel) / static_cast<float>(output - 1);
    }
  }

  // Any value gives windows that are in order and inside the input.
  FASTPOOL_INLINE void set_sample(double sample) {
    constexpr double kLargest = 1024;
    sample_ = sample >= -kLargest && sample <= kLargest ? sample : 0;
  }

  // Copies for callers that have ruled some axes out, from which a compiler can drop their code.
  FASTPOOL_INLINE Axis known_unsampled() const {
    Axis axis = *this;
    // Regular and adaptive axes share their formulas. A new kind must not be taken for one of them.
    static_assert(static_cast<int>(AxisKind::kCount) == 3);
    axis.kind = AxisKind::kRegular;
    return axis;
  }
  FASTPOOL_INLINE Axis known_undilated() const {
    Axis axis = known_unsampled();
    axis.dilation = 1;
    axis.by_scale_ = axis.by_dilation_ = axis.by_period_ = Divider<Index>();
    return axis;
  }
  FASTPOOL_INLINE Axis known_adaptive() const {
    Axis axis = *this;
    axis.kind = AxisKind::kAdaptive;
    axis.dilation = 1;
    axis.before = 0;
    axis.by_dilation_ = Divider<Index>();
    return axis;
  }

  // Where window `o` begins and ends, either of which may be in the padding.
  FASTPOOL_INLINE Index start(Index o) const {
    if (kind != AxisKind::kFractional) return by_scale_.floor(o * by_step_.divisor()) - before;
    return this->samples_are_double ? sampled_start<double>(o) : sampled_start<float>(o);
  }
  FASTPOOL_INLINE Index end(Index o) const {
    if (kind == AxisKind::kFractional) return start(o) + kernel;
    return by_scale_.floor(o * by_step_.divisor() + length_) - before;
  }

  FASTPOOL_INLINE Index step(Direction to) const {
    return to == Direction::kForward ? dilation : by_period_.divisor();
  }

  // The sources that result `x` combines.
  FASTPOOL_INLINE Span<Index> span(Direction to, Index x) const {
    return to == Direction::kForward ? window(x) : readers(x);
  }

  // Consecutive sources that include the span. Neither end ever falls as `x` rises.
  FASTPOOL_INLINE Span<Index> reach(Direction to, Index x) const {
    if (to == Direction::kForward) {
      return between(std::max<Index>(start(x), 0), std::min(end(x), input));
    }
    if (kind == AxisKind::kFractional) {
      return between(first_starting_after(x - kernel), first_starting_after(x));
    }
    const Index past = (x + before + 1) * by_scale_.divisor();
    return between(std::min(by_step_.ceil(std::max<Index>(past - length_, 0)), output),
                   std::min(by_step_.ceil(past), output));
  }

  // The same for several neighbouring results.
  FASTPOOL_INLINE Span<Index> reach(Direction to, Span<Index> results) const {
    const Index first = reach(to, results.first).first;
    const Span<Index> last = reach(to, results.first + results.count - 1);
    return {first, last.first + last.count - first};
  }

  FASTPOOL_INLINE Span<Index> window(Index o) const {
    const Span<Index> bounds = reach(Direction::kForward, o);
    if (dilation == 1) return bounds;
    const Index origin = start(o);
    const Index first = origin + by_dilation_.ceil(bounds.first - origin) * dilation;
    const Index past = bounds.first + bounds.count;
    return {first, first < past ? by_dilation_.ceil(past - first) : 0};
  }

  FASTPOOL_INLINE Span<Index> readers(Index i) const {
    const Span<Index> bounds = reach(Direction::kBackward, i);
    if (dilation == 1) return bounds;
    // Each step passes a window and a tap, so there are no more steps than there are of either.
    for (Index skipped = 0; skipped < bounds.count;) {
      Index distance = i - start(bounds.first + skipped);
      const Index past_tap = by_dilation_.peel(distance);
      if (past_tap == 0) return {bounds.first + skipped, by_period_.ceil(bounds.count - skipped)};
      skipped += by_step_.ceil(past_tap);
    }
    return {bounds.first, 0};
  }

  // This axis's part of the code of input `i` in window `o`.
  FASTPOOL_INLINE Index code(Index o, Index i) const {
    return (this->codes_are_indices ? i : by_dilation_.floor(i - start(o))) * this->weight;
  }

  // The code of the source at `from` in the span of result `x`.
  FASTPOOL_INLINE Index code(Direction to, Index x, Index from) const {
    return to == Direction::kForward ? code(x, from) : code(from, x);
  }

  // The taps of window `o` in the input or its padding: all but the overhang of ceil mode.
  FASTPOOL_INLINE Index padded_count(Index o) const {
    return by_dilation_.ceil(std::min(end(o), input + after) - start(o));
  }

 private:
  static FASTPOOL_INLINE Span<Index> between(Index first, Index past) {
    return {first, std::max<Index>(past - first, 0)};
  }

  template <class Real>
  FASTPOOL_INLINE Index sampled_start(Index o) const {
    const Index last = input - kernel;
    if (o == output - 1) return last;
    const auto sample = static_cast<Real>(sample_);
    const auto interval = static_cast<Real>(interval_);
    const auto first = static_cast<int64_t>((static_cast<Real>(o) + sample) * interval) -
                       static_cast<int64_t>(sample * interval);
    return static_cast<Index>(std::min<int64_t>(std::max<int64_t>(first, 0), last));
  }

  FASTPOOL_INLINE Index first_starting_after(Index i) const {
    if (i < 0) return 0;
    const float guess = static_cast<float>(i) / std::max(static_cast<float>(interval_), 1.0F);
    Index o = std::min(static_cast<Index>(guess), output);
    while (o > 0 && start(o - 1) > i) --o;
    while (o < output && start(o) <= i) ++o;
    return o;
  }

  // Regular and adaptive axes share one formula: window `o` covers [o * step, o * step + length_) /
  // scale. A regular axis has step = stride and scale = 1; an adaptive one, input and output.
  Divider<Index> by_step_, by_scale_;
  Index length_ = 1;
  Divider<Index> by_dilation_;
  Divider<Index> by_period_;  // the distance between two outputs that read one input
  double interval_ = 0;
  double sample_ = 0;
};

}  // namespace fastpool
