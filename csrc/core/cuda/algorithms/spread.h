// The backward of windows that tile consecutive elements, as a global pool's do in channels-first.
// The gradient is then one long row, which threads write in whole packs.
#pragma once

#include "core/cuda/device/grid.h"
#include "core/cuda/device/launch.h"
#include "core/cuda/device/running.h"

namespace fastpool::cuda {

template <class Source, class PackSink>
struct Spread {
  using Index = int32_t;
  using State = typename PackSink::State;
  static_assert(!PackSink::kNeedsChannel);
  Source source;
  PackSink sink;
  Grid<Index> geometry;
  Divider<Index> windows, columns;

  // A pack lies in two windows at most.
  FASTPOOL_INLINE void operator()(Index thread) const {
    const Index at = thread * State::kElements;
    Index window = at;
    const Index tap = windows.peel(window);
    const Index in_first = windows.divisor() - tap;
    const auto load = [&](Index number, bool real) {
      const Index column = columns.peel(number);
      return source.load(geometry.first_of(number, 0) + geometry.steps[kWidth] * column, real);
    };
    const auto first = load(window, true);
    const auto second = load(window + 1, in_first < State::kElements);
    const auto part_for = [](const typename Source::State& gradient, Index code) {
      Running<typename Source::State> sum;
      sum.take(gradient, code);
      return sum.total().parts[0];
    };
    sink.store(at, State::generate([&](int i) {
                 return i < in_first ? part_for(first, tap + i) : part_for(second, i - in_first);
               }));
  }
};

inline bool can_spread(const Problem& problem, int64_t pack) {
  if (reinterpret_cast<uintptr_t>(problem.result) % tuning::kPackBytes != 0) return false;
  const Geometry<int64_t>& geometry = problem.geometry;
  const Axis<int64_t>& width = geometry.axes[kWidth];
  const bool tiles = width.is_whole() ||
                     (width.is_undilated() && !width.codes_are_indices && width.before == 0 &&
                      width.stride == width.kernel && width.input == width.output * width.kernel);
  return tiles && geometry.inner == 1 && geometry.axes[kDepth].is_unit() &&
         geometry.axes[kHeight].is_unit() &&
         geometry.result_count(Direction::kBackward) % pack == 0 &&
         pack <= width.kernel + std::gcd(width.kernel, pack);
}

template <class Source, class PackSink>
void launch_spread(const Grid<int64_t>& geometry, const Source& source, const PackSink& sink,
                   Runtime& runtime) {
  const Divider windows(static_cast<int32_t>(geometry.axes[kWidth].kernel));
  const Divider columns(static_cast<int32_t>(geometry.axes[kWidth].output));
  launch(Spread<Source, PackSink>{source, sink, with_index<int32_t>(geometry), windows, columns},
         geometry.result_count(Direction::kBackward) / PackSink::kChannels, runtime);
}

}  // namespace fastpool::cuda
