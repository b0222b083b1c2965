// Any windows that give each result few taps. A thread lists those of one place in the plane, and
// then needs no more arithmetic for that place in several planes.
#pragma once

#include "core/cuda/device/launch.h"
#include "core/cuda/device/narrow.h"
#include "core/cuda/device/running.h"
#include "core/cuda/work.h"
#include "core/window/taps.h"

namespace fastpool::cuda {

template <Direction kTo, class Source, class Sink>
struct Stencil {
  using Index = int32_t;
  using State = typename Sink::State;
  static_assert(!Sink::kNeedsChannel);
  static constexpr int kTaps = tuning::kStencilTaps;
  static constexpr int kBatch = tuning::stencil_batch(kTo == Direction::kForward);

  Source source;
  Sink sink;
  Grid<Index> geometry;
  Divider<Index> packs;
  Places<Index> places;
  Index plane_step;

  FASTPOOL_INLINE void operator()(Index thread) const {
    Index result_at = thread * Sink::kChannels;
    const Index channel = packs.peel(thread) * Sink::kChannels;
    const PerAxis<Index> place = places.peel(thread);
    const PerAxis<Axis<Index>> axes = axes_for<Source>(geometry, thread);
    const PerAxis<Span<Index>> spans = spans_of(kTo, axes, place);
    const Index taps = spans[kDepth].count * spans[kHeight].count * spans[kWidth].count;
    const auto count = [&](const auto& codec, const PerAxis<Index>& window) {
      return codec.count(axes[kDepth], window[kDepth]) *
             codec.count(axes[kHeight], window[kHeight]) *
             codec.count(axes[kWidth], window[kWidth]);
    };

    Step<Index> offsets[kTaps]{};
    Index codes[kTaps]{};
    decltype(count(source.codec, place)) counts[kTaps]{};
    PerAxis<Index> tap{};
    for_each_tap(taps, [&](int t) {
      PerAxis<Index> from;
      FASTPOOL_UNROLL
      for (int a = 0; a < kAxes; ++a) {
        from[a] = spans[a].first + tap[a] * axes[a].step(kTo);
        offsets[t] = offsets[t] + geometry.steps[a] * from[a];
        codes[t] += axes[a].code(kTo, place[a], from[a]);
      }
      counts[t] = kTo == Direction::kBackward ? count(source.codec, from) : 1;
      // The last tap fills up its batch, which an extreme may then take again.
      bool carries = t + 1 < taps;
      FASTPOOL_UNROLL
      for (int a = kWidth; a >= kDepth; --a) {
        tap[a] += carries ? 1 : 0;
        carries = tap[a] == spans[a].count;
        if (carries) tap[a] = 0;
      }
    });

    const auto result_count = kTo == Direction::kForward ? count(sink.codec, place) : 1;
    FASTPOOL_KEEP_LOOP
    for (Index plane = thread; plane < geometry.outer; plane += plane_step) {
      const Step<Index> source_at = geometry.first_of(plane, channel);
      Running<State> state;
      for_each_tap(taps, [&](int t) {
        const bool real = State::kIsIdempotent || t % kBatch == 0 || t < taps;
        const State next = source.load(source_at + offsets[t], real, counts[t]);
        if (State::kIsIdempotent && t == 0) {
          state = Running<State>(State::from(next, codes[t]));
        } else {
          state.take(next, codes[t]);
        }
      });
      sink.store(result_at, state.total(), true, result_count);
      result_at += plane_step * geometry.result_plane(kTo) * geometry.inner;
    }
  }

 private:
  // In whole batches, whose loads are in flight together.
  template <class Visit>
  static FASTPOOL_INLINE void for_each_tap(Index taps, Visit visit) {
    FASTPOOL_UNROLL
    for (int t = 0; t < kTaps; ++t) {
      if (t % kBatch == 0 && t >= taps) break;
      visit(t);
    }
  }
};

inline bool fits_stencil(const Geometry<int64_t>& geometry, Direction to) {
  return most_taps(geometry, to) <= tuning::kStencilTaps &&
         !geometry.any_axis([](const auto& axis) { return axis.may_have_empty_windows(); });
}

// Each thread takes about `planes` planes.
template <Direction kTo, class Source, class Sink>
void launch_stencil(const Grid<int64_t>& geometry, int64_t planes, const Source& source,
                    const Sink& sink, Runtime& runtime) {
  const int64_t packs = geometry.inner / Sink::kChannels;
  const int64_t plane_threads = geometry.result_plane(kTo) * packs;
  const int64_t plane_step = in_whole_sectors(ceil_div(geometry.outer, planes));
  launch(
      Stencil<kTo, Source, Sink>{source, sink, with_index<int32_t>(geometry),
                                 Divider(static_cast<int32_t>(packs)),
                                 Places<int32_t>(geometry, kTo), static_cast<int32_t>(plane_step)},
      std::min(plane_step, geometry.outer) * plane_threads, runtime);
}

}  // namespace fastpool::cuda
