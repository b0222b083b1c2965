// Global and other large windows, forward: many workers share each, and merge in a fixed order.
#pragma once

#include <optional>

#include "cuda/general.h"
#include "cuda/pack.h"

namespace fastpool::cuda {

// A window's workers form a grid over its rows and columns. With `parts` above one, that grid
// spans several groups, and `sink` is scratch memory for `MergeParts`.
template <class I, class Source, class Sink>
struct Reduce {
  using Index = I;
  using State = typename Sink::State;
  Source source;
  Sink sink;
  Geometry<Index> geometry;
  Divider<Index> packs, parts;
  Places<Index> places;
  Index group_workers;
  Divider<Index> column_workers;
  Index row_workers;

  FASTPOOL_INLINE State partial(Index group, Index worker) const {
    const Index channel = packs.peel(group) * State::kElements;
    Index first_row = parts.peel(group) * group_workers + worker;
    const Index first_column = column_workers.peel(first_row);
    const PerAxis<Index> place = places.peel(group);
    const PerAxis<Axis<Index>> axes = geometry.axes_in(group);
    const PerAxis<Span<Index>> spans = spans_of(Direction::kForward, axes, place);
    if (first_row >= spans[kHeight].count || first_column >= spans[kWidth].count)
      return State::none();

    // Windows here are undilated, so a code rises by the axis's weight from tap to tap.
    Index window_code = 0;
    FASTPOOL_UNROLL
    for (int a = 0; a < kAxes; ++a) window_code += axes[a].code(place[a], spans[a].first);
    const auto code = [&](Index d, Index h, Index w) {
      return window_code + d * axes[kDepth].weight + h * axes[kHeight].weight +
             w * axes[kWidth].weight;
    };
    State state = State::starting_at(code(0, first_row, first_column));
    FASTPOOL_KEEP_LOOP
    for (Index d = 0; d < spans[kDepth].count; ++d) {
      const Index slice = group * axes[kDepth].input + spans[kDepth].first + d;
      FASTPOOL_KEEP_LOOP
      for (Index h = first_row; h < spans[kHeight].count; h += row_workers) {
        const Index row = slice * axes[kHeight].input + spans[kHeight].first + h;
        const Index row_at =
            (row * axes[kWidth].input + spans[kWidth].first) * geometry.inner + channel;
        FASTPOOL_UNROLL_FOUR_TIMES
        for (Index w = first_column; w < spans[kWidth].count; w += column_workers.divisor()) {
          state.take(source.load(row_at + w * geometry.inner), code(d, h, w));
        }
      }
    }
    return state;
  }

  FASTPOOL_INLINE void finish(Index group, const State& state) const {
    sink.store(group * State::kElements, state);
  }
};

template <class I, class Sink>
struct MergeParts {
  using Index = I;
  using State = typename Sink::State;
  Scratch<State> scratch;
  Sink sink;
  Divider<Index> packs;
  Index parts, workers;

  FASTPOOL_INLINE State partial(Index group, Index worker) const {
    const Index pack = packs.peel(group);
    State state = State::none();
    for (Index part = worker; part < parts; part += workers) {
      state.merge(
          scratch.load(((group * parts + part) * packs.divisor() + pack) * State::kElements));
    }
    return state;
  }

  FASTPOOL_INLINE void finish(Index group, const State& state) const {
    sink.store(group * State::kElements, state);
  }
};

inline int64_t power_of_two_within(int64_t limit) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(limit, 1))));
}

// Launches a reduction if one thread for each window would be too few, or read too far apart.
template <class Index, class Source, class Sink>
bool try_reduce(const Geometry<int64_t>& geometry, const Source& source, const Sink& sink,
                Device& device) {
  using State = typename Sink::State;
  constexpr Direction kTo = Direction::kForward;
  if (geometry.any_axis([](const auto& axis) { return axis.dilation > 1; })) return false;
  const int64_t taps = typical_taps(geometry, kTo);
  const int64_t columns = typical_taps(geometry.axes[kWidth], kTo);
  const int64_t rows = typical_taps(geometry.axes[kHeight], kTo);
  const int64_t packs = geometry.inner / State::kElements;
  const int64_t windows = geometry.outer * geometry.output_plane() * packs;

  constexpr int64_t kWarp = 32;
  const bool coalesces = packs == 1 && columns >= tuning::kFewestReducedColumns;
  const int64_t wanted = std::max({ceil_div(tuning::kResidentThreads, windows),
                                   2 * taps / tuning::kMostWorkerTaps, coalesces ? kWarp : 1});
  const int64_t workers = power_of_two_within(std::min(wanted, taps / tuning::kFewestWorkerTaps));
  const int64_t column_workers = std::min(workers, power_of_two_within(columns));
  const int64_t row_workers = std::min(workers / column_workers, power_of_two_within(rows));
  if (column_workers * row_workers == 1) return false;

  const int64_t side_by_side = std::min(power_of_two_within(2 * packs - 1), tuning::kSideBySide);
  const auto grouping = [&](int64_t count) {
    return Grouping{static_cast<int>(side_by_side),
                    static_cast<int>(std::min(count, tuning::kGroupBlockThreads / side_by_side))};
  };
  const Grouping first = grouping(column_workers * row_workers);
  const int64_t parts = column_workers * row_workers / first.workers;
  const auto index = [](int64_t value) { return static_cast<Index>(value); };
  const auto reduce_to = [&]<class To>(const To& to) {
    launch_groups(Reduce<Index, Source, To>{source, to, with_index<Index>(geometry),
                                            Divider(index(packs)), Divider(index(parts)),
                                            Places<Index>(geometry, kTo), first.workers,
                                            Divider(index(column_workers)), index(row_workers)},
                  windows * parts, first, device);
  };
  if (parts == 1) {
    reduce_to(sink);
    return true;
  }
  if (sizeof(Index) == sizeof(int32_t) && windows * parts * State::kElements > kNarrowLimit) {
    return false;
  }
  const auto scratch = Scratch<State>::allocate(windows * parts * State::kElements, device);
  reduce_to(scratch);
  const Grouping second = grouping(parts);
  launch_groups(
      MergeParts<Index, Sink>{scratch, sink, Divider(index(packs)), index(parts), second.workers},
      windows, second, device);
  return true;
}

// Reads a pack of consecutive taps as one: a source for rows measured in packs.
template <class PackSource, class S>
struct FoldedSource {
  using State = S;
  static constexpr int kTaps = PackSource::State::kElements;
  PackSource packs;

  template <class Index>
  FASTPOOL_INLINE State load(Index at) const {
    const auto pack = packs.load(at * kTaps);
    State state{{pack.parts[0]}};
    FASTPOOL_UNROLL
    for (int tap = 1; tap < kTaps; ++tap) state.take(State{{pack.parts[tap]}}, tap);
    return state;
  }
};

// The geometry for a `FoldedSource`, if every window is made of whole packs.
inline std::optional<Geometry<int64_t>> in_packs(Geometry<int64_t> geometry, int64_t pack) {
  AxisShape<int64_t> width = geometry.axes[kWidth];
  if (geometry.inner > 1 || !width.is_undilated()) return std::nullopt;
  if (width.output == 1) width.stride = pack;
  for (int64_t* length : {&width.input, &width.kernel, &width.stride, &width.before}) {
    if (*length % pack != 0) return std::nullopt;
    *length /= pack;
  }
  width.weight = pack;
  geometry.axes[kWidth] = Axis<int64_t>(width);
  return geometry;
}

}  // namespace fastpool::cuda
