// The kernels of strips.h. Lanes are masked and moved while they are still packed as in
// the tensor, so a vector holds twice as many halves as floats.
//
// They are lambdas over local variables, because GCC would keep a larger object in memory.
#pragma once

#include "core/cpu/strip/strips.h"
#include "core/cpu/vec/memory.h"

namespace fastpool::cpu::CPU_CAPABILITY {

FASTPOOL_INLINE bool is_real(int64_t row, int64_t extent) {
  return static_cast<uint64_t>(row) < static_cast<uint64_t>(extent);
}

template <int kKernel, class P>
FASTPOOL_INLINE auto masks_of(const Columns& columns) {
  return several<kKernel>(
      [&](int tap) FASTPOOL_INLINE_LAMBDA { return P::Code::loadu(columns.masks[tap].data()); });
}

// Calls `walk(source_at, result_at, winner_at)` for the top of each column.
template <StripWindow kWindow, int kLanes, class Walk>
FASTPOOL_INLINE void for_each_column(const Band& band, const Columns& columns, Walk walk) {
  for (int64_t plane = 0; plane < band.planes; ++plane) {
    int64_t source_at = plane * band.sources.plane_pitch;
    int64_t result_at = plane * band.results.plane_pitch + columns.result_at;
    int64_t winner_at = plane * band.winners.plane_pitch;
    for (int64_t left = columns.cells; left > 0; --left) {
      for_each_vector<kLanes>(kWindow.zips ? kLanes : columns.width,
                              [&](int64_t at) FASTPOOL_INLINE_LAMBDA {
                                walk(source_at + at, result_at + at, winner_at + at);
                              });
      source_at += columns.sources.step;
      result_at += columns.result_step;
      winner_at += columns.winners.step;
    }
  }
}

template <int kVectors>
FASTPOOL_INLINE void fetch_ahead(uintptr_t& address) {
  constexpr int kBytes = kVectors * kVectorBytes;
  prefetch<kBytes>(std::exchange(address, address + kBytes));
}

// `address` is the kernel's own copy of `ahead.at`.
FASTPOOL_INLINE void skip_gap(uintptr_t& address, Ahead& ahead) {
  if (address >= ahead.run_end) [[unlikely]] {
    address = ahead.run_end + ahead.gap;
    ahead.run_end += ahead.pitch;
  }
}

template <StripWindow kWindow, class Codec>
void forward_strip(const Problem& problem, Band& band, const Columns& columns) {
  static constexpr int kKernel = kWindow.kernel;
  static constexpr int kStride = kWindow.stride;
  using Element = typename Codec::Element;
  using State = typename Codec::State;
  using P = VectorLanes<Element>;
  using Packed = typename P::Value;
  const Codec codec(problem);
  const auto masks = masks_of<kKernel, P>(columns);
  const Packed padding = codec.encode(State::none().value);
  // A window of nothing but the lowest value is won by its first real tap.
  const auto first_code = kKernel > 2 ? P::add_codes(masks[0], P::code(1)) : P::code(0);
  const int64_t middle_at = columns.sources.at[middle_tap(kKernel)];
  const auto distances = several<kKernel>(
      [&](int tap) FASTPOOL_INLINE_LAMBDA { return columns.sources.at[tap] - middle_at; });
  const int64_t source_pitch = band.sources.row_pitch;
  const int64_t source_extent = band.sources.extent;
  const int64_t result_pitch = band.results.row_pitch;
  uintptr_t next_sources = band.next_sources.at;
  uintptr_t next_results = band.next_results;

  const auto element = [&](const Element* middle, int tap) FASTPOOL_INLINE_LAMBDA {
    Packed packed;
    if constexpr (kWindow.zips) {
      // An even tap and the odd one after it share their loads.
      const Element* const pairs = middle - middle_tap(kKernel) + tap / 2;
      const Packed low = Packed::loadu(pairs);
      const Packed high = Packed::loadu(pairs + P::kCount);
      packed = tap == 0 ? unzip<0>(low, high) : unzip<1>(low, high);
    } else {
      packed = Packed::loadu(middle + distances[tap]);
    }
    if (tap != middle_tap(kKernel)) {
      packed = State::kIs.additive ? P::keep(masks[tap], packed)
                                   : P::select(masks[tap], packed, padding);
    }
    return State{codec.decode(packed)};
  };

  const auto walk = [&](int64_t source_at, int64_t result_at,
                        int64_t /*winner_at*/) FASTPOOL_INLINE_LAMBDA {
    const Element* const source = static_cast<const Element*>(band.source) + source_at + middle_at;
    auto* const result = static_cast<Element*>(band.result);
    uint8_t* const offsets = band.offsets;
    const float* factor = band.factors;
    int64_t row = band.sources.first_row;
    const auto next_row = [&]() FASTPOOL_INLINE_LAMBDA {
      State state = State::none();
      // Only a row above the first can give its code to a window.
      if constexpr (State::kIs.coded) state.code = P::add_codes(first_code, P::code(kKernel));
      if (is_real(row, source_extent)) [[likely]] {
        state = element(source + row, 0);
        if constexpr (State::kIs.coded) state.code = first_code;
        unrolled<kKernel - 1>([&](int i) FASTPOOL_INLINE_LAMBDA {
          State next = element(source + row, i + 1);
          if constexpr (State::kIs.coded) next.code = P::code(0);
          state.take(next, Tap<typename P::Code>{P::code(i + 1)});
        });
      }
      row += source_pitch;
      return state;
    };
    auto rows = several<kKernel>(
        [&](int i) FASTPOOL_INLINE_LAMBDA { return i < kStride ? State::none() : next_row(); });
    for (int64_t left = band.windows; left > 0; --left, result_at += result_pitch) {
      fetch_ahead<kStride * kStride>(next_sources);
      // At stride 1 a step is too short to afford the check.
      if constexpr (kStride > 1) skip_gap(next_sources, band.next_sources);
      fetch_ahead<1>(next_results);
      unrolled<kKernel>([&](int i) FASTPOOL_INLINE_LAMBDA {
        if (i + kStride < kKernel) {
          rows[i] = rows[i + kStride];
        } else {
          rows[i] = next_row();
        }
      });
      State state = rows[0];
      unrolled<kKernel - 1>([&](int i) FASTPOOL_INLINE_LAMBDA {
        state.take(rows[i + 1], Tap<typename P::Code>{P::code((i + 1) * kKernel)});
      });
      if constexpr (State::kIs.additive) {
        using Value = decltype(state.value);
        state.value = state.value / (Value::loadu(columns.factors[0].data()) * Value(*factor++));
      }
      const auto sorted = [](auto lanes) FASTPOOL_INLINE_LAMBDA {
        if constexpr (kWindow.zips) return sort_unzipped(lanes);
        return lanes;
      };
      sorted(codec.encode(state.value)).store(result + result_at);
      if constexpr (State::kIs.coded) store_as(offsets + result_at, sorted(state.code), true, 0);
    }
  };
  for_each_column<kWindow, P::kCount>(band, columns, walk);
  band.next_sources.at = next_sources;
  band.next_results = next_results;
}

// Each row of windows adds to `kKernel` rows of the result, and completes `kStride` of them. With
// `kRoutes` a gradient goes to its winner alone, and otherwise it is shared out.
template <StripWindow kWindow, class Codec, bool kRoutes>
void backward_strip(const Problem& problem, Band& band, const Columns& columns) {
  static constexpr int kKernel = kWindow.kernel;
  static constexpr int kStride = kWindow.stride;
  static constexpr int kShared = kKernel - kStride;
  using Element = typename Codec::Element;
  using L = typename Codec::State::Lanes;
  using Value = typename L::Value;
  using P = VectorLanes<Element>;
  using Packed = typename P::Value;
  const Codec codec(problem);
  const auto masks = masks_of<kKernel, P>(columns);
  const auto tap_at = several<kKernel>([&](int tap) { return columns.sources.at[tap]; });
  const auto winner_tap_at = several<kKernel>([&](int tap) { return columns.winners.at[tap]; });
  const int64_t winner_pitch = band.winners.row_pitch;
  const bool swaps = kShared > 0 && problem.geometry.axes[kWidth].before == 1;
  const int64_t even_at = swaps ? band.channels : 0;
  const int64_t odd_at = swaps ? 0 : band.channels;
  const auto swap_mask = P::code(swaps ? -1 : 0);
  const int64_t source_pitch = band.sources.row_pitch;
  const int64_t result_pitch = band.results.row_pitch;
  const int64_t result_extent = band.results.extent;
  uintptr_t next_sources = band.next_sources.at;
  uintptr_t next_results = band.next_results;

  // At stride 2 a cell has two results: one for the even taps, and one for the odd.
  const auto store = [&](Element* to, Packed even, Packed odd) FASTPOOL_INLINE_LAMBDA {
    if constexpr (kStride == 1) {
      even.store(to);
    } else if constexpr (kWindow.zips) {
      const Packed first = kShared > 0 ? P::select(swap_mask, odd, even) : even;
      const Packed second = kShared > 0 ? P::select(swap_mask, even, odd) : odd;
      zip<0>(first, second).store(to);
      zip<1>(first, second).store(to + P::kCount);
    } else {
      even.store(to + even_at);
      odd.store(to + odd_at);
    }
  };

  const auto walk = [&](int64_t source_at, int64_t result_at,
                        int64_t winner_at) FASTPOOL_INLINE_LAMBDA {
    const auto* const source = static_cast<const Element*>(band.source);
    const uint8_t* const offsets = band.offsets;
    Element* const result = static_cast<Element*>(band.result) + result_at;
    const float* factor = band.factors;
    int64_t row = band.results.first_row;
    // For each row of the current windows, the results of a cell.
    auto sums = several<kKernel * kStride>([](int) FASTPOOL_INLINE_LAMBDA { return L::zero(); });
    const auto finish_rows = [&]() FASTPOOL_INLINE_LAMBDA {
      const auto packed = several<kStride * kStride>(
          [&](int i) FASTPOOL_INLINE_LAMBDA { return codec.encode(sums[i]); });
      unrolled<kStride>([&](int i) FASTPOOL_INLINE_LAMBDA {
        if (const int64_t at = row + i * result_pitch; is_real(at, result_extent)) [[likely]] {
          store(result + at, packed[i * kStride], packed[i * kStride + kStride - 1]);
        }
      });
    };
    for (int64_t left = band.windows; left > 0;
         --left, source_at += source_pitch, winner_at += winner_pitch) {
      fetch_ahead<1>(next_sources);
      fetch_ahead<kStride * kStride>(next_results);
      // Windows that do not overlap give both results of a cell.
      const auto window_of = [](int tap) { return kShared > 0 ? tap : 0; };
      const auto gradients = several<kKernel>([&](int tap) FASTPOOL_INLINE_LAMBDA {
        return P::keep(masks[window_of(tap)],
                       Packed::loadu(source + source_at + tap_at[window_of(tap)]));
      });
      const auto winners = several<kKernel>([&](int tap) FASTPOOL_INLINE_LAMBDA {
        return kRoutes
                   ? load_as<typename P::Bits>(offsets + winner_at + winner_tap_at[window_of(tap)])
                   : P::code(0);
      });
      const auto part_for = [&](int place, int tap) FASTPOOL_INLINE_LAMBDA {
        if constexpr (kRoutes) {
          const auto won = P::same(winners[tap], P::code(place * kKernel + tap));
          return codec.decode(P::keep(won, gradients[tap]));
        } else {
          return codec.decode(gradients[tap]) *
                 Value::loadu(columns.factors[window_of(tap)].data());
        }
      };
      unrolled<kKernel * kStride>([&](int i) FASTPOOL_INLINE_LAMBDA {
        const int place = i / kStride;
        Value sum = part_for(place, i % kStride);
        unrolled<kShared>([&](int later) FASTPOOL_INLINE_LAMBDA {
          if (later % kStride == i % kStride) sum = L::add(sum, part_for(place, later + kStride));
        });
        if constexpr (!kRoutes) sum = sum * Value(*factor);
        if (place < kShared) sum = L::add(sums[i + kStride * kStride], sum);
        sums[i] = sum;
      });
      if constexpr (!kRoutes) ++factor;
      finish_rows();
      row += kStride * result_pitch;
    }
    // Below the last window lie the rows that it has begun, and then any that none reads.
    for (; row < result_extent; row += kStride * result_pitch) {
      unrolled<kKernel * kStride>([&](int i) FASTPOOL_INLINE_LAMBDA {
        if (i < kShared * kStride) {
          sums[i] = sums[i + kStride * kStride];
        } else {
          sums[i] = L::zero();
        }
      });
      finish_rows();
    }
  };
  for_each_column<kWindow, P::kCount>(band, columns, walk);
  band.next_sources.at = next_sources;
  band.next_results = next_results;
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
