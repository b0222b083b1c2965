// Small windows over many channels, taken whole: all the axes in one step, with no scratch memory.
#pragma once

#include "core/cpu/separable/tiles.h"
#include "core/cpu/vec/memory.h"

namespace fastpool::cpu::CPU_CAPABILITY {

// The rows of the source that one row of results reads, in scan order.
struct SourceRows {
  int64_t count = 0;
  std::array<int64_t, tuning::kMostDirectTaps> at;
  std::array<int64_t, tuning::kMostDirectTaps> code;
};

template <class Source, class Sink>
[[gnu::noinline]] void direct_row(const Source& shared_source, const Sink& shared_sink,
                                  const SourceRows& rows, const Table& columns, const Lines lines) {
  using State = typename Sink::State;
  using Bits = typename State::Lanes::Bits;
  static constexpr int kVectors = kBlockVectors<State>;
  constexpr int64_t kCount = kLanes<State>;
  const auto each = [](auto function) FASTPOOL_INLINE_LAMBDA { unrolled<kVectors>(function); };
  const Source source = shared_source;
  const Sink sink = shared_sink;
  int64_t result_at = lines.result.at;
  // One list of a window's taps makes one loop, however few each of its rows has.
  std::array<int64_t, tuning::kMostDirectTaps> tap_at;
  std::array<Bits, tuning::kMostDirectTaps> codes;
  for (const Run& run : columns.runs) {
    int64_t taps = 0;
    for (int64_t row = 0; row < rows.count; ++row) {
      for (int64_t column = 0; column < run.taps; ++column, ++taps) {
        tap_at[taps] = rows.at[row] + (run.first + column * columns.step) * lines.source.step;
        codes[taps] = static_cast<Bits>(rows.code[row] + run.code + column * run.code_step);
      }
    }
    for (int64_t result = 0; result < run.length; ++result, result_at += lines.result.step) {
      const int64_t pixel_at = result * run.advance * lines.source.step;
      for_each_vector<kVectors * kCount>(lines.width, [&](int64_t channel) FASTPOOL_INLINE_LAMBDA {
        const int64_t to = result_at + channel;
        if (taps == 0) [[unlikely]] {
          return each([&](int v) FASTPOOL_INLINE_LAMBDA {
            sink.store(to + v * kCount, State::none(), kCount);
          });
        }
        const int64_t from = pixel_at + channel;
        source.template fetch_ahead<kVectors>(from + tap_at[0]);
        auto states = several<kVectors>([&](int v) FASTPOOL_INLINE_LAMBDA {
          return State::from(source.load(from + tap_at[0] + v * kCount), tap<State>(codes[0]));
        });
        for (int64_t t = 1; t < taps; ++t) {
          source.template fetch_ahead<kVectors>(from + tap_at[t]);
          each([&](int v) FASTPOOL_INLINE_LAMBDA {
            states[v].take(source.load(from + tap_at[t] + v * kCount), tap<State>(codes[t]));
          });
        }
        each([&](int v) FASTPOOL_INLINE_LAMBDA { sink.store(to + v * kCount, states[v], kCount); });
      });
      for (int64_t t = 0; State::kIs.coded && run.code_advance != 0 && t < taps; ++t) {
        codes[t] = static_cast<Bits>(codes[t] + run.code_advance);
      }
    }
  }
}

// Calls `function(result, run)` for each result, with a run that begins at it.
template <class Function>
void for_each_result(const Table& table, Function function) {
  int64_t result = 0;
  for (Run run : table.runs) {
    for (; run.length > 0; --run.length, run.first += run.advance, run.code += run.code_advance) {
      function(result++, run);
    }
  }
}

template <class Source, class Sink>
void direct(const Source& source, const Sink& sink, const TileCursor& tile, const Box& from,
            const Box& to) {
  const Table& depth = tile.table(kDepth);
  const Table& height = tile.table(kHeight);
  const auto row_in = [](const Box& box, int64_t plane, int64_t slice, int64_t row) {
    return box.at + plane * box.stride[kOuter] + slice * box.stride[dim_of(kDepth)] +
           row * box.stride[dim_of(kHeight)];
  };
  Lines lines{.width = to.size[kInner],
              .source = {.step = from.stride[dim_of(kWidth)]},
              .result = {.step = to.stride[dim_of(kWidth)]}};
  SourceRows rows;
  for (int64_t plane = 0; plane < to.size[kOuter]; ++plane) {
    for_each_result(depth, [&](int64_t slice, const Run& slices) {
      for_each_result(height, [&](int64_t row, const Run& window) {
        rows.count = 0;
        for (int64_t d = 0; d < slices.taps; ++d) {
          for (int64_t h = 0; h < window.taps; ++h, ++rows.count) {
            rows.at[rows.count] =
                row_in(from, plane, slices.first + d * depth.step, window.first + h * height.step);
            rows.code[rows.count] =
                slices.code + d * slices.code_step + window.code + h * window.code_step;
          }
        }
        lines.result.at = row_in(to, plane, slice, row);
        direct_row(source, sink, rows, tile.table(kWidth), lines);
      });
    });
  }
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
