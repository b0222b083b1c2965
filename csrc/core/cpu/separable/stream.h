// Folds long rows of a tensor one at a time, through running results in scratch memory, since
// memory serves one stream much faster than many. Sums keep the order that they have in registers.
#pragma once

#include "core/cpu/separable/table.h"
#include "core/cpu/vec/memory.h"

namespace fastpool::cpu::CPU_CAPABILITY {

template <class Source, class Sink>
constexpr bool kMayStream = !Source::kIsScratch && Sink::kIsScratch && !Sink::State::kIs.coded;

// Takes whole blocks of vectors, and returns how many columns those are.
template <class Source, class State = typename Source::State>
[[gnu::noinline]] int64_t stream_rows(Source source, const Scratch<State> running, const Rows rows,
                                      int64_t result_at, int64_t width) {
  constexpr int64_t kCount = kLanes<State>;
  constexpr int kVectors = kBlockVectors<State>;
  source.aim_ahead(width, rows.step, tuning::kLoneStreamAheadBytes);
  width -= width % (kVectors * kCount);
  const auto stream_row = [&](int64_t row_at, auto join) FASTPOOL_INLINE_LAMBDA {
    for (int64_t column = 0; column < width; column += kVectors * kCount) {
      source.template fetch_ahead<kVectors>(row_at + column);
      unrolled<kVectors>([&](int v) FASTPOOL_INLINE_LAMBDA {
        const int64_t at = column + v * kCount;
        running.store(result_at + at, join(result_at + at, source.load(row_at + at)), kCount);
      });
    }
  };
  stream_row(rows.at, [](int64_t /*at*/, State first) FASTPOOL_INLINE_LAMBDA { return first; });
  for (int64_t row = 1; row < rows.count; ++row) {
    stream_row(rows.at + row * rows.step, [&](int64_t at, State next) FASTPOOL_INLINE_LAMBDA {
      State state = running.load(at);
      state.take(next, tap<State>(0));
      return state;
    });
  }
  return width;
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
