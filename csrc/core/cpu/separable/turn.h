// The pass for any windows along rows with few channels or none: it transposes a vector's worth of
// rows, so that each lane is one row, pools across them, and transposes the results back.
//
//   row 0   a0 a1 a2 ...         a0 b0    <- one vector for each place along the row
//   row 1   b0 b1 b2 ...   -->   a1 b1
//                                a2 b2
#pragma once

#include "core/cpu/separable/across.h"
#include "core/cpu/separable/slide.h"
#include "core/cpu/separable/slide_long.h"

namespace fastpool::cpu::CPU_CAPABILITY {

template <class Source, class Sink>
void across_or_slide(bool slides, const Source& source, const Sink& sink, const Table& table,
                     const Lines& lines, Buffer<typename Sink::State>& buffer) {
  if constexpr (kIsFloatSum<typename Sink::State>) {
    if (table.is_long) return slide_long(source, sink, table, lines, buffer);
  }
  if constexpr (Sink::State::kIs.merging) {
    if (slides) return slide(source, sink, table, lines, buffer);
  }
  across(source, sink, table, lines, buffer);
}

template <class Source, class State = typename Source::State>
[[gnu::noinline]] void turn_in(const Source source, const Scratch<State> turned, Lines::Side from,
                               int64_t rows, int64_t length, Lines::Side to) {
  constexpr int64_t kCount = kLanes<State>;
  // The elements of a tensor all have the code zero.
  constexpr bool kWithSecond = kHasSecond<State> && (Source::kIsScratch || !State::kIs.coded);
  int64_t starts[kCount];
  for (int64_t row = 0; row < kCount; ++row)
    starts[row] = from.at + std::min(row, rows - 1) * from.pitch;
  for_each_vector<kCount>(length, [&](int64_t column) FASTPOOL_INLINE_LAMBDA {
    auto square = several<kCount>(
        [&](int row) FASTPOOL_INLINE_LAMBDA { return stream(source, column + starts[row]); });
    transpose_states<State, kWithSecond>(square);
    unrolled<kCount>([&](int i) FASTPOOL_INLINE_LAMBDA {
      turned.store(to.at + (column + i) * to.pitch, square[i], kCount);
    });
  });
}

template <class Sink, class State = typename Sink::State>
[[gnu::noinline]] void turn_out(const Scratch<State> turned, const Sink sink, Lines::Side to,
                                int64_t rows, int64_t length, Lines::Side from) {
  constexpr int64_t kCount = kLanes<State>;
  for_each_vector<kCount>(length, [&](int64_t column) FASTPOOL_INLINE_LAMBDA {
    auto square = several<kCount>([&](int i) FASTPOOL_INLINE_LAMBDA {
      return turned.load(from.at + (column + i) * from.pitch);
    });
    transpose_states<State>(square);
    unrolled<kCount>([&](int row) FASTPOOL_INLINE_LAMBDA {
      if (row < rows) sink.store(to.at + row * to.pitch + column, square[row], length);
    });
  });
}

template <class State>
struct TurnBuffers {
  Buffer<State> sources, results, folding;
};

template <class Source, class Sink>
void turn(bool slides, const Source& source, const Sink& sink, const Table& table, Lines lines,
          TurnBuffers<typename Sink::State>& buffers) {
  constexpr int64_t kCount = kLanes<typename Sink::State>;
  if (lines.count < table.fewest_turned_rows) {
    return across_or_slide(slides, source, sink, table, lines, buffers.folding);
  }
  const int64_t source_length = table.sources.count * lines.width;
  const int64_t result_length = table.results.count * lines.width;
  // Several vectors' worth share the work of reading the table, and hide each other's latency.
  const int64_t most_rows =
      std::min(table.most_turned_rows, ceil_div(lines.count, kCount) * kCount);
  const auto sources = buffers.sources.with_room((source_length + kCount) * most_rows);
  const auto results = buffers.results.with_room((result_length + kCount) * most_rows);
  while (lines.count >= table.fewest_turned_rows) {
    const int64_t squares = (lines.count - table.fewest_turned_rows) / kCount + 1;
    const int64_t pitch = std::min(squares * kCount, most_rows);
    const int64_t rows = std::min(lines.count, pitch);
    const auto for_each_square = [&](Lines::Side& side, auto visit) {
      for (int64_t row = 0; row < rows; row += kCount) {
        const int64_t count = std::min(rows - row, kCount);
        visit(count, Lines::Side{.at = row, .pitch = pitch});
        side.at += count * side.pitch;
      }
    };
    for_each_square(lines.source, [&](int64_t count, Lines::Side turned) {
      // Rows of one element are turned already.
      if (source_length == 1 && lines.source.pitch == 1) {
        return sources.store(turned.at, source.load(lines.source.at), kCount);
      }
      turn_in(source, sources, lines.source, count, source_length, turned);
    });
    const int64_t width = lines.width * pitch;
    across_or_slide(slides, sources, results, table,
                    {.width = width, .source = {.step = width}, .result = {.step = width}},
                    buffers.folding);
    for_each_square(lines.result, [&](int64_t count, Lines::Side turned) {
      if (result_length == 1 && lines.result.pitch == 1) {
        return sink.store(lines.result.at, results.load(turned.at), count);
      }
      turn_out(results, sink, lines.result, count, result_length, turned);
    });
    lines.count -= rows;
  }
  if (lines.count > 0) across_or_slide(slides, source, sink, table, lines, buffers.folding);
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
