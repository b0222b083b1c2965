// How much work the windows of a problem are, for the planner.
#pragma once

#include "core/window/geometry.h"

namespace fastpool::cuda {

// The mean number of sources that a result has, away from the edges.
inline double mean_taps(const AxisShape<int64_t>& axis, Direction to) {
  const auto input = static_cast<double>(axis.input);
  const auto output = static_cast<double>(axis.output);
  const double taps =
      axis.kind == AxisKind::kAdaptive
          ? input / output + 1
          : static_cast<double>(std::min(axis.kernel, ceil_div(axis.input, axis.dilation)));
  return to == Direction::kForward ? taps : taps * output / input;
}

inline double mean_taps(const Geometry<int64_t>& geometry, Direction to) {
  double taps = 1;
  for (const Axis<int64_t>& axis : geometry.axes) taps *= mean_taps(axis, to);
  return taps;
}

// A bound on the sources of one result.
inline double most_taps(const Geometry<int64_t>& geometry, Direction to) {
  double taps = 1;
  for (const Axis<int64_t>& axis : geometry.axes) taps *= static_cast<double>(axis.most_taps(to));
  return taps;
}

inline int64_t typical_taps(const Geometry<int64_t>& geometry, Direction to) {
  return std::max<int64_t>(static_cast<int64_t>(mean_taps(geometry, to)), 1);
}

}  // namespace fastpool::cuda
