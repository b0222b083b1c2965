// Small square windows whose size and stride are known at compile time. A thread owns a strip of
// rows in one column, so that all its loads are in flight at once and overlapping windows share
// them.
#pragma once

#include "core/cuda/algorithms/edges.h"
#include "core/cuda/device/launch.h"
#include "core/cuda/device/narrow.h"
#include "core/window/taps.h"

namespace fastpool::cuda {

enum class StripKind : uint8_t {
  kFlat,
  kDeep,         // the depth is a run-time loop around the strip
  kInterleaved,  // flat, with channels that fill no pack
};

template <StripKind kKind, class Source, class Sink>
struct Strip {
  using Index = int32_t;
  using State = typename Sink::State;
  static constexpr bool kDeep = kKind == StripKind::kDeep;
  static constexpr bool kPacked = Sink::kChannels > 1;
  static constexpr bool kHasChannels = kPacked || kKind == StripKind::kInterleaved;

  Source source;
  Sink sink;
  Grid<Index> geometry;
  Divider<Index> packs;
  Places<Index> places;

  // Without channels, neighbouring taps are at constant offsets.
  FASTPOOL_INLINE Index inner() const { return kHasChannels ? geometry.inner : 1; }
  FASTPOOL_INLINE Step<Index> column_step() const {
    return kHasChannels ? geometry.steps[kWidth] : Step<Index>{1, 1};
  }
  // In 64 bits, a constant number of columns becomes part of the instruction.
  FASTPOOL_INLINE auto beside(Step<Index> at, Index columns) const {
    if constexpr (kHasChannels || State::kIsIdempotent) {
      return at + column_step() * columns;
    } else {
      return Step<int64_t>{int64_t{at.strided} + columns, int64_t{at.dense} + columns};
    }
  }
  FASTPOOL_INLINE Index peel_channel(Index& thread) const {
    return kHasChannels ? packs.peel(thread) * Sink::kChannels : 0;
  }
  FASTPOOL_INLINE PerAxis<Index> peel_place(Index& thread) const {
    return places.template peel<kDeep ? kDepth : kHeight>(thread);
  }
  FASTPOOL_INLINE Axis<Index> axis(int a) const {
    return (a == kDepth && !kDeep ? Axis<Index>() : geometry.axes[a]).known_undilated();
  }
};

template <int kKernel, int kStride, StripKind kKind, class Source, class Sink>
struct StripForward : Strip<kKind, Source, Sink> {
  using Base = Strip<kKind, Source, Sink>;
  using Base::geometry, typename Base::Index, typename Base::State;
  static constexpr int kRows = tuning::strip_rows(kStride, Base::kPacked);

  static PerAxis<int64_t> grid(const PerAxis<Axis<int64_t>>& axes) {
    return {axes[kDepth].output, ceil_div<int64_t>(axes[kHeight].output, kRows),
            axes[kWidth].output};
  }

  FASTPOOL_INLINE void operator()(Index thread) const {
    const Axis<Index> depth = this->axis(kDepth);
    const Axis<Index> height = this->axis(kHeight);
    const Axis<Index> width = this->axis(kWidth);
    const Index inner = this->inner();
    const Index channel = this->peel_channel(thread);
    const PerAxis<Index> place = this->peel_place(thread);
    const Index first_output_row = place[kHeight] * kRows;
    const Index top = first_output_row * kStride - height.before;
    const Index left = place[kWidth] * kStride - width.before;
    const Span<Index> slices = depth.window(place[kDepth]);
    // Offsets count from the corner of a window, and indices from that of the plane.
    const Index offsets = width.codes_are_indices ? 0 : 1;

    const Step<Index> first_at = geometry.first_of(thread, channel) + this->column_step() * left;
    const auto& source = in_channel(this->source, thread, channel);
    State best[kRows];
    Index slice = slices.first;
    FASTPOOL_KEEP_LOOP
    do {
      const Step<Index> at = first_at + geometry.steps[kDepth] * slice;
      constexpr int kInputRows = (kRows - 1) * kStride + kKernel;
      State rows[kInputRows];
      FASTPOOL_UNROLL
      for (int r = 0; r < kInputRows; ++r) {
        const Tapped row = tapped<State>(top + r, {0, height.input});
        FASTPOOL_UNROLL
        for (int k = 0; k < kKernel; ++k) {
          const Tapped column = tapped<State>(left + k, {0, width.input});
          const State next = source.load(
              this->beside(at + geometry.steps[kHeight] * row.place, column.place - left),
              row.counts && column.counts);
          rows[r].begin_or_take(k == 0, next, column.place - offsets * left);
        }
      }
      const Index slice_code = depth.code(place[kDepth], slice);
      FASTPOOL_UNROLL
      for (int j = 0; j < kRows; ++j) {
        State window;
        FASTPOOL_UNROLL
        for (int k = 0; k < kKernel; ++k) {
          const Index row = tapped<State>(top + j * kStride + k, {0, height.input}).place;
          window.begin_or_take(k == 0, rows[j * kStride + k],
                               slice_code + (row - offsets * (top + j * kStride)) * height.weight);
        }
        best[j].begin_or_take(slice == slices.first, window, 0);
      }
    } while (++slice < slices.first + slices.count);

    const auto& sink = in_channel(this->sink, thread, channel);
    const auto& codec = sink.codec;
    const auto column_count = codec.count(depth, place[kDepth]) * codec.count(width, place[kWidth]);
    const Index first_row =
        (thread * depth.output + place[kDepth]) * height.output + first_output_row;
    const Index result_at = (first_row * width.output + place[kWidth]) * inner + channel;
    FASTPOOL_UNROLL
    for (int j = 0; j < kRows; ++j) {
      const Index row = first_output_row + j;
      sink.store(result_at + j * width.output * inner, best[j], j == 0 || row < height.output,
                 column_count * codec.count(height, std::min(row, height.output - 1)));
    }
  }
};

// A gather: the thread owns `kRows * kStride` rows and `kColumns` columns of the padded input.
template <int kKernel, int kStride, StripKind kKind, class Source, class Sink>
struct StripBackward : Strip<kKind, Source, Sink> {
  using Base = Strip<kKind, Source, Sink>;
  using Base::geometry, typename Base::Index, typename Base::State;
  static constexpr int kRows =
      tuning::backward_strip_rows(kKernel, kStride, Base::kDeep, Base::kPacked);
  // The largest packed strips need every register, and are given few unless they ask.
  static constexpr int kResidentBlocks =
      Base::kPacked ? kKernel > 3 && Source::kHasIndices : tuning::kResidentBackwardStrips;
  // Single elements are stored best by neighbouring threads.
  static constexpr int kColumns = Base::kPacked ? kStride : 1;
  static constexpr int kInputRows = kRows * kStride;
  static constexpr bool kIndices = Source::kHasIndices;
  static constexpr int kReaders = ceil_div(kKernel, kStride);

  static PerAxis<int64_t> grid(const PerAxis<Axis<int64_t>>& axes) {
    const auto& [depth, height, width] = axes;
    return {depth.input, ceil_div<int64_t>(height.input + height.before, kInputRows),
            kColumns == 1 ? width.input : ceil_div<int64_t>(width.input + width.before, kColumns)};
  }

  FASTPOOL_INLINE void operator()(Index thread) const {
    const Axis<Index> depth = this->axis(kDepth);
    const Axis<Index> height = this->axis(kHeight);
    const Axis<Index> width = this->axis(kWidth);
    const Index inner = this->inner();
    const Index channel = this->peel_channel(thread);
    const PerAxis<Index> place = this->peel_place(thread);
    const Index output_row = place[kHeight] * kRows;
    const Index top = output_row * kStride - height.before;
    const Index left = kColumns == 1 ? place[kWidth] : place[kWidth] * kColumns - width.before;
    const auto padded_left = static_cast<uint32_t>(left + width.before);
    const auto output_column = static_cast<Index>(padded_left / kStride);
    const auto phase = static_cast<Index>(kColumns == 1 ? padded_left % kStride : 0);
    const Span<Index> slices = depth.readers(place[kDepth]);
    const auto count = [&](const Axis<Index>& axis, Index window) {
      return this->source.codec.count(axis, std::min(std::max(window, 0), axis.output - 1));
    };

    const Step<Index> first_at = geometry.first_of(thread, channel) +
                                 geometry.steps[kHeight] * output_row +
                                 this->column_step() * output_column;
    State totals[kInputRows][kColumns];
    for_each_total([&](int r, int q) { totals[r][q] = State::none(); });
    FASTPOOL_KEEP_LOOP
    for (Index slice = slices.first; slice < slices.first + slices.count; ++slice) {
      const Step<Index> at = first_at + geometry.steps[kDepth] * slice;
      const Index slice_code = depth.code(slice, place[kDepth]);
      FASTPOOL_UNROLL
      for (int j = 1 - kReaders; j < kRows; ++j) {
        FASTPOOL_UNROLL
        for (int i = 0; i < kReaders; ++i) {
          const bool real = is_inside(output_row + j, height.output) &&
                            is_inside(output_column - i, width.output) &&
                            phase + i * kStride < kKernel;
          const State gradient =
              this->source.load(this->beside(at + geometry.steps[kHeight] * j, -i), real,
                                count(depth, slice) * count(width, output_column - i) *
                                    count(height, output_row + j));
          // The code of this window's top row, in the thread's first column.
          const Index code = slice_code + (kIndices ? (top + j * kStride) * height.weight + left
                                                    : phase + i * kStride);
          for_each_total([&](int r, int q) {
            const int tap_row = r - j * kStride;
            if (tap_row >= 0 && tap_row < kKernel && i * kStride + q < kKernel) {
              totals[r][q].take(gradient,
                                code + tap_row * (kIndices ? height.weight : kKernel) + q);
            }
          });
        }
      }
    }

    const Index first_row = (thread * depth.input + place[kDepth]) * height.input + top;
    const Index result_at = (first_row * width.input + left) * inner + channel;
    const auto& sink = in_channel(this->sink, thread, channel);
    for_each_total([&](int r, int q) {
      sink.store(result_at + (r * width.input + q) * inner, totals[r][q],
                 is_inside(top + r, height.input) && is_inside(left + q, width.input));
    });
  }

 private:
  template <class Function>
  static FASTPOOL_INLINE void for_each_total(Function function) {
    FASTPOOL_UNROLL
    for (int r = 0; r < kInputRows; ++r) {
      FASTPOOL_UNROLL
      for (int q = 0; q < kColumns; ++q) function(r, q);
    }
  }
};

inline bool fits_strips(const Geometry<int64_t>& geometry, bool has_channel_packs) {
  const auto& [depth, height, width] = geometry.axes;
  const bool has_kernel = width.stride == 1
                              ? (width.kernel == 3 || width.kernel == 5) && depth.is_unit()
                              : width.stride == 2 && (width.kernel == 2 || width.kernel == 3);
  const bool takes_channels =
      has_channel_packs || geometry.inner == 1 || (depth.is_unit() && width.kernel <= 3);
  return has_kernel && depth.is_undilated() && height.is_undilated() && width.is_undilated() &&
         depth.kernel <= tuning::kMostStripDepth && height.kernel == width.kernel &&
         height.stride == width.stride && takes_channels &&
         std::max(width.input, width.output) * geometry.inner <= kLongestNarrowRow;
}

template <Direction kTo, int kStride, class Source, class Sink>
void launch_strips(const Grid<int64_t>& geometry, const Source& source, const Sink& sink,
                   Runtime& runtime) {
  const int64_t packs = geometry.inner / Sink::kChannels;
  using enum StripKind;
  const bool is_interleaved = Sink::kChannels == 1 && geometry.inner > 1;
  const StripKind kind = is_interleaved                    ? kInterleaved
                         : geometry.axes[kDepth].is_unit() ? kFlat
                                                           : kDeep;
  const auto run = [&]<int kKernel, StripKind kKind>() {
    using Kernel = std::conditional_t<kTo == Direction::kForward,
                                      StripForward<kKernel, kStride, kKind, Source, Sink>,
                                      StripBackward<kKernel, kStride, kKind, Source, Sink>>;
    if (geometry.axes[kWidth].kernel != kKernel || geometry.axes[kWidth].stride != kStride ||
        kind != kKind) {
      return false;
    }
    const PerAxis<int64_t> grid = Kernel::grid(geometry.axes);
    launch(Kernel{{source, sink, with_index<int32_t>(geometry),
                   Divider<int32_t>(static_cast<int32_t>(packs)), Places<int32_t>(grid)}},
           geometry.outer * grid[kDepth] * grid[kHeight] * grid[kWidth] * packs, runtime);
    return true;
  };
  bool ran = false;
  if constexpr (kStride == 1) {
    ran = run.template operator()<3, kFlat>() || run.template operator()<5, kFlat>();
  } else {
    ran = run.template operator()<2, kFlat>() || run.template operator()<2, kDeep>() ||
          run.template operator()<3, kFlat>() || run.template operator()<3, kDeep>();
  }
  if constexpr (Sink::kChannels == 1) {
    ran = ran || run.template operator()<3, kInterleaved>();
    if constexpr (kStride == 2) ran = ran || run.template operator()<2, kInterleaved>();
  }
  if (!ran) throw_unsupported("these windows in strips");
}

}  // namespace fastpool::cuda
