// Any windows, either way. A thread takes a few rows of one column, and walks the taps of each.
#pragma once

#include "core/cuda/device/access.h"
#include "core/cuda/device/launch.h"
#include "core/cuda/device/narrow.h"
#include "core/cuda/device/running.h"
#include "core/cuda/work.h"
#include "core/window/taps.h"
#include "core/window/winners.h"

namespace fastpool::cuda {

template <Direction kTo, class I, bool kLong, class Source, class Sink>
struct General {
  using Index = I;
  using State = typename Sink::State;
  Source source;
  Sink sink;
  Grid<Index> geometry;
  Divider<Index> packs;
  Places<Index> places;  // with bands of `rows` in the place of the height
  Index rows;

  FASTPOOL_INLINE void operator()(Index thread) const {
    const Index channel = packs.peel(thread) * Sink::kChannels;
    PerAxis<Index> place = places.peel(thread);
    const PerAxis<Axis<Index>> axes = axes_for<Source>(geometry, thread);
    const auto& [depth, height, width] = axes;
    const Step<Index> source_at = geometry.first_of(thread, channel);
    const Index pitch = width.results(kTo) * geometry.inner;
    const Index slice = thread * depth.results(kTo) + place[kDepth];
    const Index result_at =
        slice * height.results(kTo) * pitch + place[kWidth] * geometry.inner + channel;
    const auto count = [&](int a) {
      return kTo == Direction::kForward ? sink.codec.count(axes[a], place[a]) : 1;
    };
    const auto column_count = count(kDepth) * count(kWidth);

    PerAxis<Span<Index>> spans{
        depth.span(kTo, place[kDepth]), {0, -1}, width.span(kTo, place[kWidth])};
    const auto& own_source = in_channel(source, thread, channel);
    const auto& own_sink = in_channel(sink, thread, channel);
    State state = State::none();
    place[kHeight] *= rows;
    FASTPOOL_KEEP_LOOP
    for (const Index end = std::min(place[kHeight] + rows, height.results(kTo));
         place[kHeight] < end; ++place[kHeight]) {
      const Span<Index> last = spans[kHeight];
      spans[kHeight] = height.span(kTo, place[kHeight]);
      // Rows with the same readers get the same sum.
      if (kTo == Direction::kForward || State::kRoutes || spans[kHeight].first != last.first ||
          spans[kHeight].count != last.count) {
        state = fold(own_source, axes, place, spans, source_at);
      }
      own_sink.store(result_at + place[kHeight] * pitch, state, true,
                     column_count * count(kHeight));
    }
  }

 private:
  FASTPOOL_INLINE State fold(const Source& own_source, const PerAxis<Axis<Index>>& axes,
                             const PerAxis<Index>& place, const PerAxis<Span<Index>>& spans,
                             Step<Index> source_at) const {
    const auto from = [&](int a, Index tap) { return spans[a].first + tap * axes[a].step(kTo); };
    // Forward, a code rises evenly from the first tap's.
    const auto first_code = [&](int a) { return axes[a].code(place[a], spans[a].first); };
    PerAxis<Index> first_codes{};
    if constexpr (State::kFindsWinners)
      first_codes = {first_code(kDepth), first_code(kHeight), first_code(kWidth)};
    const auto code = [&](int a, Index tap) {
      return State::kRoutes ? axes[a].code(from(a, tap), place[a])
                            : first_codes[a] + tap * code_step(axes[a]);
    };
    const auto count = [&](int a, Index tap) {
      return kTo == Direction::kBackward ? source.codec.count(axes[a], from(a, tap)) : 1;
    };
    State start = State::none();
    if constexpr (State::kFindsWinners) {
      const bool is_empty = std::min({spans[0].count, spans[1].count, spans[2].count}) == 0;
      start = State::starting_at(is_empty ? kNoWinner
                                          : code(kDepth, 0) + code(kHeight, 0) + code(kWidth, 0));
    }
    Running<State, kLong> state(start);
    FASTPOOL_KEEP_LOOP
    for (Index d = 0; d < spans[kDepth].count; ++d) {
      const Index slice_code = code(kDepth, d);
      const auto slice_count = count(kDepth, d);
      FASTPOOL_KEEP_LOOP
      for (Index h = 0; h < spans[kHeight].count; ++h) {
        const Step<Index> row_at = source_at + geometry.steps[kDepth] * from(kDepth, d) +
                                   geometry.steps[kHeight] * from(kHeight, h);
        const Index row_code = slice_code + code(kHeight, h);
        const auto row_count = slice_count * count(kHeight, h);
        FASTPOOL_UNROLL_TWICE
        for (Index w = 0; w < spans[kWidth].count; ++w) {
          const Step<Index> at = row_at + geometry.steps[kWidth] * from(kWidth, w);
          state.take(own_source.load(at, true, row_count * count(kWidth, w)),
                     row_code + code(kWidth, w));
        }
      }
    }
    return state.total();
  }
};

template <Direction kTo, class Index, class Source, class Sink>
void launch_general(Grid<int64_t> geometry, const Source& source, const Sink& sink,
                    Runtime& runtime) {
  auto& [depth, height, width] = geometry.axes;
  const int64_t packs = geometry.inner / Sink::kChannels;
  if (depth.is_unit() && height.is_unit() && geometry.inner >= tuning::kFewestRowChannels) {
    std::swap(height, width);
    std::swap(geometry.steps[kHeight], geometry.steps[kWidth]);
  }
  if (!Sink::kNeedsChannel) geometry = with_lines_as_rows(geometry);
  const int64_t results = geometry.outer * geometry.result_plane(kTo) * packs;
  const int64_t most_rows =
      (Source::kAccesses > 1 ? tuning::kGeneralTapsApart : tuning::kGeneralTaps) /
      typical_taps(geometry, kTo);
  const int64_t bands = ceil_div<int64_t>(
      height.results(kTo),
      std::max<int64_t>(std::min(most_rows, results / tuning::kResidentThreads), 1));
  const int64_t rows = ceil_div(height.results(kTo), bands);
  const Places<Index> places({depth.results(kTo), bands, width.results(kTo)});
  const int64_t threads = results / height.results(kTo) * bands;
  const auto run = [&]<bool kLong>() {
    launch(General<kTo, Index, kLong, Source, Sink>{source, sink, with_index<Index>(geometry),
                                                    Divider<Index>(static_cast<Index>(packs)),
                                                    places, static_cast<Index>(rows)},
           threads, runtime);
  };
  if constexpr (Sink::State::kRounds) {
    if (most_taps(geometry, kTo) > tuning::kLongestRunningSum)
      return run.template operator()<true>();
  }
  run.template operator()<false>();
}

}  // namespace fastpool::cuda
