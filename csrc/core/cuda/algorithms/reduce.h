// Global and other large windows, forward: many workers share each, and merge in a fixed order.
#pragma once

#include <optional>

#include "core/cuda/device/access.h"
#include "core/cuda/device/launch.h"
#include "core/cuda/device/narrow.h"
#include "core/cuda/device/running.h"
#include "core/cuda/work.h"
#include "core/window/taps.h"

namespace fastpool::cuda {

// A window's workers take its taps in turn. Where they are too many for one group, each of `parts`
// groups leaves its state in memory, and a second launch merges those.
template <class I, int kBatches, class Source, class Sink>
struct Reduce {
  using Index = I;
  using State = typename Sink::State;
  static constexpr int kBatch = kBatches * tuning::reduced_batch(Source::kAccesses);
  // Left alone, the compiler saves registers by waiting for the first loads of a deep batch.
  static constexpr int kResidentBlocks = kBatches > 1 ? 1 : 0;

  Source source;
  Sink sink;
  Grid<Index> geometry;
  Divider<Index> packs, parts;
  Places<Index> places;
  Divider<Index> columns, rows;  // of a box that holds any window
  Index box;
  Index workers;  // in one group
  State* part_states = nullptr;
  Index parts_to_merge = 0;

  FASTPOOL_INLINE State partial(Index group, Index worker) const {
    const Index pack = packs.peel(group);
    if (parts_to_merge == 0) {
      const Index part = parts.peel(group);
      return fold(group, pack * Sink::kChannels, part * workers + worker);
    }
    Running<State, /*kLong=*/true> state;
    for (Index part = worker; part < parts_to_merge; part += workers) {
      state.merge(load_whole<State>(part_states +
                                    (group * parts_to_merge + part) * packs.divisor() + pack));
    }
    return state.total();
  }

  FASTPOOL_INLINE void finish(Index group, const State& state) const {
    if (parts.divisor() > 1) return store_whole(part_states + group, state);
    Index pixel = group;
    const Index channel = packs.peel(pixel) * Sink::kChannels;
    const PerAxis<Index> place = places.peel(pixel);
    const auto count = [&](int a) {
      return sink.codec.count(geometry.axes[a].known_unsampled(), place[a]);
    };
    in_channel(sink, pixel, channel)
        .store(group * Sink::kChannels, state, true,
               count(kDepth) * count(kHeight) * count(kWidth));
  }

 private:
  FASTPOOL_INLINE State fold(Index pixel, Index channel, Index first_tap) const {
    const PerAxis<Index> place = places.peel(pixel);
    const PerAxis<Axis<Index>> axes = axes_for<Source>(geometry, pixel);
    const auto& [depth, height, width] = axes;
    PerAxis<Span<Index>> spans;
    Index window_code = 0;
    Step<Index> window_at = geometry.first_of(pixel, channel);
    FASTPOOL_UNROLL
    for (int a = 0; a < kAxes; ++a) {
      spans[a] = axes[a].reach(Direction::kForward, place[a]);
      window_code += axes[a].code(place[a], spans[a].first);
      window_at = window_at + geometry.steps[a] * spans[a].first;
    }
    const auto& steps = geometry.steps;
    const auto& own_source = in_channel(source, pixel, channel);
    const Index step = workers * parts.divisor();

    Running<State> state(State::starting_at(window_code));
    // `locate(tap)` gives where a tap is in the window, or nothing if it is outside.
    const auto take_all = [&](Index taps, auto locate) {
      FASTPOOL_KEEP_LOOP
      for (Index tap = first_tap; tap < taps; tap += kBatch * step) {
        State next[kBatch];
        Index codes[kBatch];
        FASTPOOL_UNROLL
        for (int i = 0; i < kBatch; ++i) {
          const Located located = locate(tap + i * step);
          next[i] = own_source.load(window_at + located.distance, located.is_real);
          codes[i] = window_code + located.code;
        }
        FASTPOOL_UNROLL
        for (int i = 0; i < kBatch; ++i) state.take(next[i], codes[i]);
      }
    };
    if (box == columns.divisor()) {
      take_all(spans[kWidth].count, [&](Index w) {
        const Index tap = std::min(w, box);
        return Located{steps[kWidth] * tap, tap * width.weight, w < spans[kWidth].count};
      });
    } else {
      take_all(box, [&](Index tap) {
        Index d = std::min(tap, box);
        const Index w = columns.peel(d);
        const Index h = rows.peel(d);
        return Located{
            steps[kDepth] * d + steps[kHeight] * h + steps[kWidth] * w,
            d * depth.weight + h * height.weight + w * width.weight,
            d < spans[kDepth].count && h < spans[kHeight].count && w < spans[kWidth].count};
      });
    }
    return state.total();
  }

  struct Located {
    Step<Index> distance;
    Index code;
    bool is_real;
  };
};

// How the taps of each window are shared out.
struct Workers {
  int64_t count = 1;
  int64_t parts = 1;  // groups among which they are split
  int64_t most_in_group = 1;
  int64_t side_by_side = 1;  // windows whose workers are interleaved
  bool has_deep_batches = false;
};

template <class Index, bool kHasDeepBatches, class Source, class Sink>
void launch_reduce(const Grid<int64_t>& geometry, const Workers& workers, const Source& source,
                   const Sink& sink, Runtime& runtime) {
  using State = typename Sink::State;
  constexpr Direction kTo = Direction::kForward;
  const int64_t columns = geometry.axes[kWidth].most_taps(kTo);
  const int64_t rows = geometry.axes[kHeight].most_taps(kTo);
  const int64_t box = geometry.axes[kDepth].most_taps(kTo) * rows * columns;
  const int64_t packs = geometry.inner / Sink::kChannels;
  const int64_t windows = geometry.outer * geometry.output_plane() * packs;
  const int64_t parts = workers.parts;

  const auto reduce = [&]<int kBatches>() {
    const auto index = [](int64_t value) { return static_cast<Index>(value); };
    Reduce<Index, kBatches, Source, Sink> kernel{source,
                                                 sink,
                                                 with_index<Index>(geometry),
                                                 Divider(index(packs)),
                                                 Divider(index(parts)),
                                                 Places<Index>(geometry, kTo),
                                                 Divider(index(columns)),
                                                 Divider(index(rows)),
                                                 index(box),
                                                 index(workers.count / parts)};
    const auto run = [&](int64_t groups) {
      launch_groups(
          kernel, groups,
          Grouping(static_cast<int>(workers.side_by_side), static_cast<int>(kernel.workers)),
          runtime);
    };
    if (parts > 1) {
      kernel.part_states = static_cast<State*>(runtime.allocate(windows * parts * sizeof(State)));
      run(windows * parts);
      kernel.parts = Divider<Index>(1);
      kernel.parts_to_merge = index(parts);
      kernel.workers = index(std::min(parts, workers.most_in_group));
    }
    run(windows);
  };
  if constexpr (kHasDeepBatches && State::kRounds && sizeof(Index) == sizeof(int32_t)) {
    if (workers.has_deep_batches) return reduce.template operator()<tuning::kDeepBatches>();
  }
  reduce.template operator()<1>();
}

// Reads a pack of consecutive taps as one: a source for rows measured in packs.
template <class PackSource, class S>
struct FoldedSource {
  using State = S;
  static constexpr int kAccesses = 1;
  static constexpr bool kMayBeFractional = false;
  static constexpr bool kNeedsChannel = false;
  static_assert(!PackSource::kNeedsChannel);
  static constexpr int kTaps = PackSource::State::kElements;
  PackSource packs;
  decltype(PackSource::codec) codec = packs.codec;

  template <class Index, class Count = int>
  FASTPOOL_INLINE State load(Step<Index> at, bool real = true, Count /*count*/ = 1) const {
    // Only the result depends on `real`, which is less to select than each element.
    const auto pack = packs.load(real ? at : Step<Index>{});
    State state{{pack.parts[0]}};
    FASTPOOL_UNROLL
    for (int tap = 1; tap < kTaps; ++tap) state.take(State{{pack.parts[tap]}}, tap);
    return real ? state : State::starting_at(0);
  }
};

// The geometry for a `FoldedSource`, if every window is made of whole packs of its own.
inline std::optional<Grid<int64_t>> in_packs(Grid<int64_t> geometry, int64_t pack) {
  AxisShape<int64_t> width = geometry.axes[kWidth];
  if (geometry.inner > 1 || !width.is_undilated() || geometry.samples != nullptr ||
      geometry.any_axis([](const auto& axis) { return axis.has_gaps; })) {
    return std::nullopt;
  }
  if (width.output == 1) width.stride = pack;
  for (int64_t* length : {&width.input, &width.kernel, &width.stride, &width.before}) {
    if (*length % pack != 0) return std::nullopt;
    *length /= pack;
  }
  width.weight = pack;
  geometry.axes[kWidth] = Axis<int64_t>(width);
  geometry.steps[kWidth] = geometry.steps[kWidth] * pack;
  return geometry;
}

}  // namespace fastpool::cuda
