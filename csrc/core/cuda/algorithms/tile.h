// Overlapping windows, one axis at a time. A block pools the depth and the height of some bands of
// rows into shared memory, pools their width there, and stores them.
#pragma once

#include "core/cuda/algorithms/tile_run.h"
#include "core/cuda/algorithms/tile_shape.h"
#include "core/cuda/device/launch.h"
#include "core/cuda/device/narrow.h"

namespace fastpool::cuda {

// `kLong` is for sums with more terms on some axis than a plain running sum may have.
template <Direction kTo, bool kFractional, bool kLong, class Source, class Sink>
class Tile {
  using Index = int32_t;

 public:
  using State = typename Sink::State;
  static_assert(!Sink::kNeedsChannel);
  static constexpr int kPhases = 3;

  // What one block does.
  struct Part {
    Index first_channel, first_band;
    Span<Index> results, sources;  // columns
  };

  Tile(const Grid<int64_t>& geometry, const TileShape& shape, const Source& source,
       const Sink& sink)
      : source_(source),
        sink_(sink),
        geometry_(with_index<Index>(geometry)),
        channels_(shape.channels),
        rows_(shape.rows),
        runs_(ceil_div(shape.columns, tuning::kRun)),
        source_columns_(shape.source_columns),
        columns_(shape.columns),
        channel_parts_(ceil_div(geometry_.inner, shape.channels)),
        column_parts_(ceil_div(geometry_.axes[kWidth].results(kTo), shape.columns)),
        slice_bands_(ceil_div(geometry_.axes[kHeight].results(kTo), shape.rows)),
        slices_(geometry_.axes[kDepth].results(kTo)),
        row_codes_(geometry_.axes[kHeight].weight),
        bands_(shape.bands),
        source_pitch_(shape.source_pitch()),
        result_pitch_(shape.result_pitch()),
        row_sliding_(sliding_results(geometry.axes[kHeight], shape.rows)),
        column_sliding_(sliding_results(geometry.axes[kWidth])) {
    const Index lines = shape.bands * shape.channels;
    items = {lines * shape.source_columns, lines * shape.rows * runs_.divisor(),
             lines * shape.columns};
  }

  int64_t blocks() const {
    const int64_t bands = int64_t{geometry_.outer} * slices_.divisor() * slice_bands_.divisor();
    return ceil_div<int64_t>(bands, bands_) * column_parts_.divisor() * channel_parts_.divisor();
  }

  FASTPOOL_INLINE Part part(Index block) const {
    const Axis<Index>& width = geometry_.axes[kWidth];
    const Index channel = channel_parts_.peel(block) * channels_.divisor();
    const Index column = column_parts_.peel(block) * columns_.divisor();
    const Span<Index> results{column, std::min(columns_.divisor(), width.results(kTo) - column)};
    Span<Index> sources{0, width.sources(kTo)};
    if (column_parts_.divisor() > 1) sources = width.known_unsampled().reach(kTo, results);
    return {channel, block * bands_, results, sources};
  }

  FASTPOOL_INLINE void operator()(int phase, const Part& part, Index item, State* shared) const {
    const Index channel = channels_.peel(item);
    const Index row = phase == 1 ? rows_.peel(item) : 0;
    const Index column = (phase == 0 ? source_columns_ : phase == 1 ? runs_ : columns_).peel(item);
    const Band band = band_at(part.first_band + item, part.first_channel + channel);
    if (band.plane >= geometry_.outer || band.channel >= geometry_.inner) return;

    const Index line = item * rows_.divisor() + row;
    State* const middle = shared + line * source_pitch_ + channel;
    State* const results =
        shared + bands_ * rows_.divisor() * source_pitch_ + line * result_pitch_ + channel;
    const Index step = channels_.divisor();
    if (phase == 0 && column < part.sources.count) {
      pool_rows(band, part.sources.first + column, middle + column * step);
    } else if (phase == 1 && row < band.rows.count) {
      pool_columns(band, part, column * tuning::kRun, middle, results);
    } else if (phase == 2 && column < part.results.count) {
      store(band, part.results.first + column, results + column * step);
    }
  }

  std::array<Index, kPhases> items;

 private:
  struct Band {
    Index plane, slice, channel;
    Span<Index> rows;
  };

  FASTPOOL_INLINE Band band_at(Index number, Index channel) const {
    const Index row = slice_bands_.peel(number) * rows_.divisor();
    const Index slice = slices_.peel(number);
    const Index rows = std::min(rows_.divisor(), geometry_.axes[kHeight].results(kTo) - row);
    return {number, slice, channel, {row, rows}};
  }

  FASTPOOL_INLINE Axis<Index> axis(int a, Index plane) const {
    return kFractional ? geometry_.axis(a, plane) : geometry_.axes[a].known_unsampled();
  }

  FASTPOOL_INLINE void pool_rows(const Band& band, Index column, State* middle) const {
    const Axis<Index> depth = axis(kDepth, band.plane);
    const Axis<Index> height = axis(kHeight, band.plane);
    const Axis<Index> width = geometry_.axes[kWidth].known_unsampled();
    const auto count = [&](const Axis<Index>& along, Index window) {
      return kTo == Direction::kBackward ? source_.codec.count(along, window) : 1;
    };
    const auto slot = [&](Index row) -> State& {
      return middle[(row - band.rows.first) * source_pitch_];
    };
    const Span<Index> slices = depth.span(kTo, band.slice);
    if (State::kRoutes || slices.count == 0) clear(band.rows, slot);
    const auto& steps = geometry_.steps;
    const Step<Index> column_at =
        geometry_.first_of(band.plane, band.channel) + steps[kWidth] * column;
    // Long sums go through the slices here, and not in their slots.
    Running<State, kLong> totals[kLong ? tuning::kRun : 1];
    const auto for_each_total = [&](auto visit) {
      FASTPOOL_UNROLL
      for (int r = 0; r < (kLong ? tuning::kRun : 0); ++r) {
        if (r < band.rows.count) visit(totals[r], slot(band.rows.first + r));
      }
    };
    FASTPOOL_KEEP_LOOP
    for (Index tap = 0; tap < slices.count; ++tap) {
      const Index slice = slices.first + tap * depth.step(kTo);
      const Index code = depth.code(kTo, band.slice, slice);
      const Step<Index> at = column_at + steps[kDepth] * slice;
      const auto column_count = count(depth, slice) * count(width, column);
      const auto load = [&](Index row, bool real) {
        row = real ? row : 0;
        return source_.load(at + steps[kHeight] * row, real, column_count * count(height, row));
      };
      if constexpr (State::kRoutes) {
        route_run(height, row_codes_, band.rows, {code, depth.weight}, load, slot);
      } else {
        fold_run<kTo, true, kLong, State>(height, row_sliding_, band.rows, {0, height.sources(kTo)},
                                          load, [&](Index row, const State& state) {
                                            slot(row).begin_or_take(kLong || tap == 0, state, code);
                                          });
        for_each_total([](auto& total, const State& state) { total.take(state, 0); });
      }
    }
    for_each_total([](const auto& total, State& state) { state = total.total(); });
  }

  FASTPOOL_INLINE void pool_columns(const Band& band, const Part& part, Index first,
                                    const State* middle, State* results) const {
    const Span<Index> run{part.results.first + first,
                          std::min(part.results.count - first, Index{tuning::kRun})};
    if (run.count <= 0) return;
    const Axis<Index> width = axis(kWidth, band.plane);
    const auto load = [&](Index column, bool real) {
      const State state = middle[(real ? column - part.sources.first : 0) * channels_.divisor()];
      return real ? state : State::none();
    };
    const auto slot = [&](Index column) -> State& {
      return results[(column - part.results.first) * channels_.divisor()];
    };
    if constexpr (State::kRoutes) {
      clear({run.first, tuning::kRun}, slot);
      route_run(width, Divider<Index>(), run, {0, row_codes_.divisor()}, load, slot);
    } else {
      fold_run<kTo, false, kLong, State>(
          width, column_sliding_, run, part.sources, load,
          [&](Index column, const State& state) { slot(column) = state; });
    }
  }

  FASTPOOL_INLINE void store(const Band& band, Index column, const State* results) const {
    const auto& [depth, height, width] = geometry_.axes;
    const auto count = [&](const Axis<Index>& along, Index window) {
      return kTo == Direction::kForward ? sink_.codec.count(along.known_unsampled(), window) : 1;
    };
    const auto column_count = count(depth, band.slice) * count(width, column);
    const Index pitch = width.results(kTo) * geometry_.inner;
    const Index slice = band.plane * depth.results(kTo) + band.slice;
    const Index at = (slice * height.results(kTo) + band.rows.first) * pitch +
                     column * geometry_.inner + band.channel;
    FASTPOOL_UNROLL_FOUR_TIMES
    for (Index row = 0; row < band.rows.count; ++row, results += result_pitch_) {
      sink_.store(at + row * pitch, *results, true,
                  column_count * count(height, band.rows.first + row));
    }
  }

  template <class Slot>
  static FASTPOOL_INLINE void clear(Span<Index> places, Slot slot) {
    for (int i = 0; i < places.count; ++i) slot(places.first + i) = State::none();
  }

  Source source_;
  Sink sink_;
  Grid<Index> geometry_;
  Divider<Index> channels_, rows_, runs_, source_columns_, columns_;    // in a tile
  Divider<Index> channel_parts_, column_parts_, slice_bands_, slices_;  // in a plane
  Divider<Index> row_codes_;
  Index bands_, source_pitch_, result_pitch_;
  int row_sliding_, column_sliding_;
};

template <Direction kTo, class Source, class Sink>
void launch_tiles(Grid<int64_t> geometry, const TileShape& shape, const Source& source,
                  const Sink& sink, Runtime& runtime) {
  geometry = with_lines_as_rows(geometry);
  const auto run = [&]<bool kFractional, bool kLong = false>() {
    const Tile<kTo, kFractional, kLong, Source, Sink> tile(geometry, shape, source, sink);
    launch_phases(tile, tile.blocks(), shape.states(), runtime);
  };
  if constexpr (Sink::State::kRoutes) {
    if (geometry.samples != nullptr) return run.template operator()<true>();
  }
  if constexpr (Sink::State::kRounds) {
    const auto is_long = [](const auto& axis) {
      return axis.most_taps(kTo) > tuning::kLongestRunningSum;
    };
    if (geometry.any_axis(is_long)) return run.template operator()<false, true>();
  }
  return run.template operator()<false>();
}

}  // namespace fastpool::cuda
