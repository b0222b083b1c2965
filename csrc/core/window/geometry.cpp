#include "core/window/geometry.h"

#include <utility>

namespace fastpool {
namespace {

using Shape = AxisShape<int64_t>;

Shape simplified(Shape axis) {
  if (axis.kernel == 1) axis.dilation = 1;
  if (axis.output == 1) axis.stride = std::min(axis.stride, axis.input);
  if (axis.kind != AxisKind::kAdaptive) return axis;
  if (axis.input % axis.output == 0) {
    axis.kind = AxisKind::kRegular;
    axis.kernel = axis.stride = axis.input / axis.output;
  } else {
    axis.kernel = ceil_div(axis.input, axis.output) + 1;
  }
  return axis;
}

// Windows that take whole rows are consecutive in memory, so their two axes are one.
bool can_merge(const Shape& rows, const Shape& columns) {
  return columns.is_whole() && rows.is_undilated() && !rows.overlaps() && !rows.is_identity() &&
         !rows.has_gaps && rows.kernel <= rows.input && rows.stride <= rows.input;
}

Shape merged(Shape rows, const Shape& columns) {
  for (int64_t* length : {&rows.input, &rows.kernel, &rows.stride, &rows.before, &rows.after}) {
    *length *= columns.input;
  }
  rows.has_gaps = columns.has_gaps;
  return rows;
}

void remove_axis(PerAxis<Shape>& axes, int a) {
  for (; a > 0; --a) axes[a] = axes[a - 1];
  axes[0] = Shape{};
}

}  // namespace

bool offsets_fit(const PerAxis<Shape>& axes) {
  double taps = 1;
  for (const Shape& axis : axes) {
    if (axis.output > 0) taps *= static_cast<double>(simplified(axis).kernel);
  }
  return taps <= kMostOffsetTaps;
}

Geometry<int64_t> simplest_geometry(int64_t outer, int64_t inner, PerAxis<Shape> axes,
                                    Winners winners, bool keeps_inner) {
  for (Shape& axis : axes) axis = simplified(axis);
  for (int a = kHeight; a <= kWidth; ++a) {
    if (axes[a].is_unit()) {
      remove_axis(axes, a);
    } else if (can_merge(axes[a - 1], axes[a])) {
      axes[a] = merged(axes[a - 1], axes[a]);
      remove_axis(axes, a - 1);
    }
  }

  // An index depends on the place along every axis, pooled or not.
  const bool indices = winners == Winners::kIndex32 || winners == Winners::kIndex64;
  if (!indices) {
    for (int a = kDepth; a <= kWidth && axes[a].is_identity(); ++a) {
      outer *= axes[a].input;
      axes[a] = Shape{};
    }
    for (int round = 1;
         round < kAxes && !keeps_inner && axes[kWidth].is_identity() && !axes[kWidth].has_gaps;
         ++round) {
      inner *= axes[kWidth].input;
      remove_axis(axes, kWidth);
    }
    if (axes[kWidth].is_unit() && !keeps_inner) inner *= std::exchange(outer, 1);
  }

  Geometry<int64_t> geometry{.outer = outer, .inner = inner, .axes = {}};
  int64_t weight = 1;
  for (int a = kWidth; a >= kDepth; --a) {
    axes[a].weight = weight;
    axes[a].codes_are_indices = indices;
    if (winners != Winners::kNone) weight *= indices ? axes[a].input : axes[a].kernel;
    geometry.axes[a] = Axis<int64_t>(axes[a]);
  }
  return geometry;
}

}  // namespace fastpool
