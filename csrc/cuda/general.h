// Any windows, either way. A thread takes a few rows of one column, and walks the taps of each.
#pragma once

#include <utility>

#include "cuda/launch.h"
#include "cuda/narrow.h"
#include "window/taps.h"
#include "window/winners.h"

namespace fastpool::cuda {

template <Direction kTo, class I, class Source, class Sink>
struct General {
  using Index = I;
  using State = typename Sink::State;
  Source source;
  Sink sink;
  Geometry<Index> geometry;
  Divider<Index> packs;
  Places<Index> places;  // with bands of `rows` in the place of the height
  Index rows;

  FASTPOOL_INLINE void operator()(Index thread) const {
    const Index channel = packs.peel(thread) * State::kElements;
    PerAxis<Index> place = places.peel(thread);
    const PerAxis<Axis<Index>> axes = geometry.axes_in(thread);
    const Index height = axes[kHeight].results(kTo);
    const Index source_at = thread * geometry.source_plane(kTo) * geometry.inner + channel;
    const Index slice = thread * axes[kDepth].results(kTo) + place[kDepth];
    PerAxis<Span<Index>> spans{
        axes[kDepth].span(kTo, place[kDepth]), {}, axes[kWidth].span(kTo, place[kWidth])};
    place[kHeight] *= rows;
    FASTPOOL_KEEP_LOOP
    for (const Index end = std::min(place[kHeight] + rows, height); place[kHeight] < end;
         ++place[kHeight]) {
      spans[kHeight] = axes[kHeight].span(kTo, place[kHeight]);
      const Index pixel =
          (slice * height + place[kHeight]) * axes[kWidth].results(kTo) + place[kWidth];
      sink.store(pixel * geometry.inner + channel, fold(axes, place, spans, source_at));
    }
  }

 private:
  FASTPOOL_INLINE State fold(const PerAxis<Axis<Index>>& axes, const PerAxis<Index>& place,
                             const PerAxis<Span<Index>>& spans, Index source_at) const {
    State state = State::starting_at(kNoWinner);
    bool first = true;
    for_each_tap(kTo, axes, place, spans, [&](Index pixel, Index code) {
      const State next = source.load(source_at + pixel * geometry.inner);
      if constexpr (State::kRoutes && Sink::kIsScratch) {
        state.take(next, code, axes[kWidth].weight);
      } else if (State::kFindsWinners && first) {
        state = State::from(next, code);
      } else {
        state.take(next, code);
      }
      first = false;
    });
    return state;
  }
};

// About how many sources a result has.
inline int64_t typical_taps(const AxisShape<int64_t>& axis, Direction to) {
  const int64_t taps = std::min(axis.kernel, ceil_div(axis.input, axis.dilation));
  if (to == Direction::kForward) return taps;
  const int64_t stride = axis.is_regular() ? axis.stride : axis.input / axis.output;
  return std::clamp<int64_t>(taps / std::max<int64_t>(stride, 1), 1, axis.output);
}

inline int64_t typical_taps(const Geometry<int64_t>& geometry, Direction to) {
  int64_t taps = 1;
  for (const Axis<int64_t>& axis : geometry.axes) taps *= typical_taps(axis, to);
  return taps;
}

template <Direction kTo, class Index, class Source, class Sink>
void general(Geometry<int64_t> geometry, const Source& source, const Sink& sink, Device& device) {
  auto& [depth, height, width] = geometry.axes;
  if (depth.is_unit() && height.is_unit()) {
    // Lines become the rows that a thread shares its set-up among.
    const int64_t lines = std::exchange(geometry.outer, 1);
    height = Axis<int64_t>({.input = lines, .output = lines, .weight = 0});
  }
  const int64_t packs = geometry.inner / Sink::State::kElements;
  const int64_t results = geometry.outer * geometry.result_plane(kTo) * packs;
  const int64_t rows =
      std::clamp<int64_t>(std::min(tuning::kGeneralTaps / typical_taps(geometry, kTo),
                                   results / tuning::kResidentThreads),
                          1, height.results(kTo));
  const int64_t bands = ceil_div(height.results(kTo), rows);
  launch(
      General<kTo, Index, Source, Sink>{
          source, sink, with_index<Index>(geometry), Divider<Index>(static_cast<Index>(packs)),
          Places<Index>({depth.results(kTo), bands, width.results(kTo)}), static_cast<Index>(rows)},
      results / height.results(kTo) * bands, device);
}

}  // namespace fastpool::cuda
