// Small square windows whose size and stride are known at compile time. A thread owns a strip of
// rows in one column, so that all its loads are in flight at once and overlapping windows share
// them. The depth is a run-time loop around the strip.
#pragma once

#include "cuda/launch.h"
#include "cuda/narrow.h"
#include "window/taps.h"

namespace fastpool::cuda {

// With `kPlanar`, there is no inner dimension, and neighbouring taps are at constant offsets.
template <int kKernel, int kStride, bool kPlanar, class Source, class Sink>
struct Strip {
  using Index = int32_t;
  using State = typename Sink::State;
  static constexpr bool kPacked = State::kElements > 1;
  static constexpr int kRows = tuning::strip_rows(kStride, kPacked);

  Source source;
  Sink sink;
  Geometry<Index> geometry;
  Divider<Index> packs;
  Places<Index> places;

  FASTPOOL_INLINE Index inner() const { return kPlanar ? 1 : geometry.inner; }
  FASTPOOL_INLINE Index peel_channel(Index& thread) const {
    return kPlanar ? 0 : packs.peel(thread) * State::kElements;
  }
  static FASTPOOL_INLINE bool is_inside(Index place, Index size) {
    return static_cast<uint32_t>(place) < static_cast<uint32_t>(size);
  }
  // The planner allows no other, and saying so lets the compiler drop the rest.
  FASTPOOL_INLINE Axis<Index> plain_depth() const {
    Axis<Index> depth = geometry.axes[kDepth];
    depth.kind = AxisKind::kRegular;
    depth.dilation = 1;
    return depth;
  }
};

template <int kKernel, int kStride, bool kPlanar, class Source, class Sink>
struct StripForward : Strip<kKernel, kStride, kPlanar, Source, Sink> {
  using Base = Strip<kKernel, kStride, kPlanar, Source, Sink>;
  using Base::geometry, Base::kRows, Base::is_inside, typename Base::Index, typename Base::State;

  static PerAxis<int64_t> grid(const PerAxis<Axis<int64_t>>& axes) {
    return {axes[kDepth].output, ceil_div<int64_t>(axes[kHeight].output, kRows),
            axes[kWidth].output};
  }

  FASTPOOL_INLINE void operator()(Index thread) const {
    const Axis<Index> depth = this->plain_depth();
    const Axis<Index>& height = geometry.axes[kHeight];
    const Axis<Index>& width = geometry.axes[kWidth];
    const Index inner = this->inner();
    const Index channel = this->peel_channel(thread);
    const PerAxis<Index> place = this->places.peel(thread);
    const Index first_output_row = place[kHeight] * kRows;
    const Index top = first_output_row * kStride - height.before;
    const Index left = place[kWidth] * kStride - width.before;
    const Span<Index> slices = depth.window(place[kDepth]);
    const Index first_column = std::max(-left, 0);

    State best[kRows];
    FASTPOOL_UNROLL
    for (int j = 0; j < kRows; ++j) {
      best[j] = State::starting_at(depth.code(place[kDepth], slices.first) + first_column +
                                   std::max(-(top + j * kStride), 0) * height.weight);
    }
    FASTPOOL_KEEP_LOOP
    for (Index slice = slices.first; slice < slices.first + slices.count; ++slice) {
      const Index at =
          (((thread * depth.input + slice) * height.input + top) * width.input + left) * inner +
          channel;
      constexpr int kInputRows = (kRows - 1) * kStride + kKernel;
      State rows[kInputRows];
      FASTPOOL_UNROLL
      for (int r = 0; r < kInputRows; ++r) {
        rows[r] = State::starting_at(first_column);
        FASTPOOL_UNROLL
        for (int k = 0; k < kKernel; ++k) {
          const bool real = is_inside(top + r, height.input) && is_inside(left + k, width.input);
          rows[r].take(this->source.load_if(real, at + (r * width.input + k) * inner), k);
        }
      }
      const Index slice_code = depth.code(place[kDepth], slice);
      FASTPOOL_UNROLL
      for (int j = 0; j < kRows; ++j) {
        FASTPOOL_UNROLL
        for (int k = 0; k < kKernel; ++k) {
          best[j].take(rows[j * kStride + k], slice_code + k * height.weight);
        }
      }
    }

    const Index first_row =
        (thread * depth.output + place[kDepth]) * height.output + first_output_row;
    FASTPOOL_UNROLL
    for (int j = 0; j < kRows; ++j) {
      const Index origin = width.codes_are_indices ? (top + j * kStride) * height.weight + left : 0;
      if (first_output_row + j < height.output) {
        this->sink.store(((first_row + j) * width.output + place[kWidth]) * inner + channel,
                         State::from(best[j], origin));
      }
    }
  }
};

// A gather: the thread owns `kRows * kStride` rows and `kColumns` columns of the padded input.
template <int kKernel, int kStride, bool kPlanar, class Source, class Sink>
struct StripBackward : Strip<kKernel, kStride, kPlanar, Source, Sink> {
  using Base = Strip<kKernel, kStride, kPlanar, Source, Sink>;
  using Base::geometry, Base::kRows, Base::is_inside, typename Base::Index, typename Base::State;
  // Single elements are stored best by neighbouring threads.
  static constexpr int kColumns = Base::kPacked ? kStride : 1;
  static constexpr int kInputRows = kRows * kStride;
  static constexpr int kReaders = ceil_div(kKernel, kStride);

  static PerAxis<int64_t> grid(const PerAxis<Axis<int64_t>>& axes) {
    const auto& [depth, height, width] = axes;
    return {depth.input, ceil_div<int64_t>(height.input + height.before, kInputRows),
            kColumns == 1 ? width.input : ceil_div<int64_t>(width.input + width.before, kColumns)};
  }

  FASTPOOL_INLINE void operator()(Index thread) const {
    const Axis<Index> depth = this->plain_depth();
    const Axis<Index>& height = geometry.axes[kHeight];
    const Axis<Index>& width = geometry.axes[kWidth];
    const Index inner = this->inner();
    const Index channel = this->peel_channel(thread);
    const PerAxis<Index> place = this->places.peel(thread);
    const Index output_row = place[kHeight] * kRows;
    const Index top = output_row * kStride - height.before;
    const Index left = kColumns == 1 ? place[kWidth] : place[kWidth] * kColumns - width.before;
    const auto padded_left = static_cast<uint32_t>(left + width.before);
    const auto output_column = static_cast<Index>(padded_left / kStride);
    const auto phase = static_cast<Index>(kColumns == 1 ? padded_left % kStride : 0);
    const Span<Index> slices = depth.readers(place[kDepth]);

    State totals[kInputRows][kColumns];
    for_each_total([&](int r, int q) { totals[r][q] = State::none(); });
    FASTPOOL_KEEP_LOOP
    for (Index slice = slices.first; slice < slices.first + slices.count; ++slice) {
      const Index first_row = (thread * depth.output + slice) * height.output + output_row;
      const Index at = (first_row * width.output + output_column) * inner + channel;
      const Index slice_code = depth.code(slice, place[kDepth]);
      FASTPOOL_UNROLL
      for (int j = 1 - kReaders; j < kRows; ++j) {
        FASTPOOL_UNROLL
        for (int i = 0; i < kReaders; ++i) {
          const bool real = is_inside(output_row + j, height.output) &&
                            is_inside(output_column - i, width.output) &&
                            phase + i * kStride < kKernel;
          const State gradient = this->source.load_if(real, at + (j * width.output - i) * inner);
          // The code of this window's top row, in the thread's first column.
          const Index code =
              slice_code + (width.codes_are_indices ? (top + j * kStride) * height.weight + left
                                                    : phase + i * kStride);
          for_each_total([&](int r, int q) {
            const int tap_row = r - j * kStride;
            if (tap_row >= 0 && tap_row < kKernel && i * kStride + q < kKernel) {
              totals[r][q].take(gradient, code + tap_row * height.weight + q);
            }
          });
        }
      }
    }

    const Index first_row = (thread * depth.input + place[kDepth]) * height.input + top;
    for_each_total([&](int r, int q) {
      if (is_inside(top + r, height.input) && is_inside(left + q, width.input)) {
        this->sink.store(((first_row + r) * width.input + left + q) * inner + channel,
                         totals[r][q]);
      }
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

// Launches a strip if there is one for these windows.
template <Direction kTo, class Source, class Sink>
bool try_strip(const Geometry<int64_t>& geometry, const Source& source, const Sink& sink,
               Device& device) {
  const Axis<int64_t>& depth = geometry.axes[kDepth];
  const Axis<int64_t>& height = geometry.axes[kHeight];
  const Axis<int64_t>& width = geometry.axes[kWidth];
  // Rows that overhang a short plane must not carry an offset past 32 bits.
  constexpr int64_t kLongestRow = kNarrowLimit / 32;
  if (!depth.is_undilated() || !height.is_undilated() || !width.is_undilated() ||
      depth.kernel > tuning::kMostStripDepth || height.kernel != width.kernel ||
      height.stride != width.stride ||
      std::max(width.input, width.output) * geometry.inner > kLongestRow) {
    return false;
  }
  const int64_t packs = geometry.inner / Sink::State::kElements;
  const auto run = [&]<int kKernel, int kStride, bool kPlanar>() {
    using Kernel = std::conditional_t<kTo == Direction::kForward,
                                      StripForward<kKernel, kStride, kPlanar, Source, Sink>,
                                      StripBackward<kKernel, kStride, kPlanar, Source, Sink>>;
    const PerAxis<int64_t> grid = Kernel::grid(geometry.axes);
    launch(Kernel{{source, sink, with_index<int32_t>(geometry),
                   Divider<int32_t>(static_cast<int32_t>(packs)), Places<int32_t>(grid)}},
           geometry.outer * grid[kDepth] * grid[kHeight] * grid[kWidth] * packs, device);
    return true;
  };
  const auto run_if = [&]<int kKernel, int kStride>() {
    if (width.kernel != kKernel || width.stride != kStride) return false;
    if constexpr (Sink::State::kElements == 1) {
      if (geometry.inner == 1) return run.template operator()<kKernel, kStride, true>();
    }
    return run.template operator()<kKernel, kStride, false>();
  };
  return run_if.template operator()<2, 2>() || run_if.template operator()<3, 2>() ||
         run_if.template operator()<3, 1>() || run_if.template operator()<5, 1>();
}

}  // namespace fastpool::cuda
