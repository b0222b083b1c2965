// Where the elements of a source that is not dense lie: a slice, a crop or a broadcast.
#pragma once

#include <optional>

#include "core/base/view.h"
#include "core/window/geometry.h"

namespace fastpool {

// The outer index may stand for the batch, the channels and an axis that is not pooled.
constexpr int kPlaneLevels = 3;

struct Strides {
  int64_t channel = 1;
  PerAxis<int64_t> axes{};
  // Innermost first. The planes of one *run*, `planes[0]`, are evenly spaced.
  std::array<Dimension, kPlaneLevels> planes;

  static Strides dense(const Geometry<int64_t>& geometry, Direction to) {
    Strides strides;
    int64_t stride = geometry.inner;
    for (int a = kWidth; a >= kDepth; stride *= geometry.axes[a--].sources(to)) {
      strides.axes[a] = stride;
    }
    strides.planes[0] = {geometry.outer, stride};
    return strides;
  }

  // Nothing if the view is unevenly spaced along some axis of the geometry.
  static std::optional<Strides> of(View view, const Geometry<int64_t>& geometry, Direction to) {
    Strides strides = dense(geometry, to);
    if (!view.take(geometry.inner, strides.channel)) return std::nullopt;
    for (int a = kWidth; a >= kDepth; --a) {
      if (!view.take(geometry.axes[a].sources(to), strides.axes[a])) return std::nullopt;
    }
    if (view.dimension(kPlaneLevels).size > 1) return std::nullopt;
    for (int level = 0; level < kPlaneLevels; ++level)
      strides.planes[level] = view.dimension(level);
    return strides;
  }

  View view(const void* first, int64_t element_bytes, const Geometry<int64_t>& geometry,
            Direction to) const {
    View view(first, element_bytes);
    view.add({geometry.inner, channel});
    for (int a = kWidth; a >= kDepth; --a) view.add({geometry.axes[a].sources(to), axes[a]});
    for (const Dimension& level : planes) view.add(level);
    return view;
  }

  int64_t of_plane(int64_t plane) const {
    int64_t offset = 0;
    for (const Dimension& level : planes) {
      if (plane < level.size) return offset + plane * level.stride;
      offset += plane % level.size * level.stride;
      plane /= level.size;
    }
    return offset;
  }

  // Whether one vector can load neighbouring channels, or with one channel neighbouring pixels.
  bool suit_vectors(const Geometry<int64_t>& geometry, Direction to) const {
    if (geometry.inner > 1) return channel == 1;
    for (int a = kWidth; a >= kDepth; --a) {
      if (geometry.axes[a].sources(to) > 1) return axes[a] == 1;
    }
    return true;
  }
};

}  // namespace fastpool
