// The pass for any windows along consecutive elements: it transposes a vector's worth of rows, so
// that each lane is one row, pools across them, and transposes the results back.
#pragma once

#include "cpu/simd/across.h"
#include "cpu/simd/slide.h"

namespace fastpool::cpu::CPU_CAPABILITY {

template <class Source, class Sink>
void across_or_slide(bool slides, const Source& source, const Sink& sink, const Table& table,
                     const Lines& lines, Buffer<typename Sink::State>& buffer) {
  if constexpr (Sink::State::kMerges) {
    if (slides) return slide(source, sink, table, lines, buffer);
  }
  across(source, sink, table, lines, buffer);
}

template <class Source, class State = typename Source::State>
[[gnu::noinline]] void turn_in(const Source source, const Scratch<State> turned, Lines::Side from,
                               int64_t rows, int64_t length) {
  constexpr int64_t kCount = kLanes<State>;
  // The elements of a tensor all have the code zero.
  constexpr bool kWithCodes = State::kHasCode && (Source::kIsScratch || kRoutes<State>);
  for_each_vector<kCount>(length, [&](int64_t column) FASTPOOL_INLINE_LAMBDA {
    StateSquare<State> square;
    int64_t at = from.at + column;
    FASTPOOL_UNROLL
    for (int row = 0; row < kCount; ++row) {
      square[row] = source.load(at);
      at += row + 1 < rows ? from.pitch : 0;
    }
    transpose_states<State, kWithCodes>(square);
    FASTPOOL_UNROLL
    for (int i = 0; i < kCount; ++i) turned.store((column + i) * kCount, square[i], kCount);
  });
}

template <class Sink, class State = typename Sink::State>
[[gnu::noinline]] void turn_out(const Scratch<State> turned, const Sink sink, Lines::Side to,
                                int64_t rows, int64_t length) {
  constexpr int64_t kCount = kLanes<State>;
  for_each_vector<kCount>(length, [&](int64_t column) FASTPOOL_INLINE_LAMBDA {
    StateSquare<State> square;
    FASTPOOL_UNROLL
    for (int i = 0; i < kCount; ++i) square[i] = turned.load((column + i) * kCount);
    transpose_states<State>(square);
    FASTPOOL_UNROLL
    for (int row = 0; row < kCount; ++row) {
      if (row < rows) sink.store(to.at + row * to.pitch + column, square[row], length);
    }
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
  const auto sources = buffers.sources.with_room((table.sources.count + kCount) * kCount);
  const auto results = buffers.results.with_room((table.results.count + kCount) * kCount);
  const Lines turned{.width = kCount, .source = {.step = kCount}, .result = {.step = kCount}};
  while (lines.count >= tuning::kFewestTurnedRows) {
    const int64_t rows = std::min(lines.count, kCount);
    turn_in(source, sources, lines.source, rows, table.sources.count);
    across_or_slide(slides, sources, results, table, turned, buffers.folding);
    turn_out(results, sink, lines.result, rows, table.results.count);
    lines.count -= rows;
    lines.source.at += rows * lines.source.pitch;
    lines.result.at += rows * lines.result.pitch;
  }
  if (lines.count > 0) across_or_slide(slides, source, sink, table, lines, buffers.folding);
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
