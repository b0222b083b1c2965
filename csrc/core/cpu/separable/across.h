// The plain pass: each result is a row, folded from whole rows of the source.
#pragma once

#include "core/cpu/separable/fold_tree.h"

namespace fastpool::cpu::CPU_CAPABILITY {

template <class Source, class Sink>
void fold_run(const Source& source, const Sink& sink, const Rows& rows, const Results& results,
              bool fans, Buffer<typename Sink::State>& buffer) {
  using State = typename Sink::State;
  // Fans are for backward passes, which find no extremes.
  if constexpr (State::kIs.additive) {
    if (fans && rows.count == 1) return fold_rows<1, true>(source, sink, rows, results);
    if (fans) return fold_rows<2, true>(source, sink, rows, results);
  }
  if (rows.count == 2) return fold_rows<2>(source, sink, rows, results);
  if (rows.count == 3) return fold_rows<3>(source, sink, rows, results);
  if (rows.count == 0) return fold_rows<0>(source, sink, rows, results);
  if (kRoutes<State> || (rows.count <= tuning::kBranches && !rows.stream_at(results.width))) {
    return fold_rows<kAnyTaps>(source, sink, rows, results);
  }
  if constexpr (!kRoutes<State>) {
    if (fits_register_tree<State>(rows, results.width) && !rows.join_at(results.width)) {
      return fold_rows<kAnyTaps>(source, sink, in_branches(rows), results);
    }
    for (int64_t line = 0; line < results.lines; ++line) {
      for (int64_t i = 0; i < results.count; ++i) {
        Rows window = rows;
        window.at += line * results.source_pitch + i * results.advance;
        window.code += i * results.code_advance;
        fold_many_rows(source, sink, window, results.at + line * results.pitch + i * results.step,
                       results.width, buffer);
      }
    }
  }
}

// Calls `fold(rows, result_at)` for each result of each line.
template <class Fold>
FASTPOOL_INLINE void for_each_window(const Table& table, const Lines& lines, Fold fold) {
  Rows rows{.step = table.step * lines.source.step, .code_range = table.code_range};
  for (int64_t line = 0; line < lines.count; ++line) {
    const int64_t source_at = lines.source.at + line * lines.source.pitch;
    int64_t result_at = lines.result.at + line * lines.result.pitch;
    for (const Run& run : table.runs) {
      rows.at = source_at + run.first * lines.source.step;
      rows.count = run.taps;
      rows.code = run.code;
      rows.code_step = run.code_step;
      for (int64_t left = run.length; left > 0; --left, result_at += lines.result.step) {
        fold(rows, result_at);
        rows.at += run.advance * lines.source.step;
        rows.code += run.code_advance;
      }
    }
  }
}

// Irregular windows make many short runs. With few vectors for each result, a call for each run
// would cost more than its taps. Unless `kIsWide`, a result has just one.
template <bool kIsWide, class Source, class Sink>
[[gnu::noinline]] void fold_short_runs(const Source source, const Sink sink, const Table& table,
                                       const Lines lines) {
  using State = typename Sink::State;
  for_each_window(table, lines, [&](const Rows& rows, int64_t result_at) FASTPOOL_INLINE_LAMBDA {
    const auto fold = [&]<int kVectors>(int64_t column) FASTPOOL_INLINE_LAMBDA {
      if (rows.count > 0) [[likely]] {
        return fold_vectors<kVectors>(source, sink, rows, column, result_at, lines.width);
      }
      unrolled<kVectors>([&](int v) FASTPOOL_INLINE_LAMBDA {
        sink.store(result_at + column + v * kLanes<State>, State::none(), lines.width);
      });
    };
    if constexpr (kIsWide) {
      for_each_block<State>(lines.width, fold);
    } else {
      fold.template operator()<1>(0);
    }
  });
}

// For winners that were found along an outer axis first, whose codes must settle ties.
template <class Source, class Sink>
[[gnu::noinline]] void merge_rows(const Source source, const Sink sink, const Table& table,
                                  const Lines lines) {
  using State = typename Sink::State;
  for_each_window(table, lines, [&](const Rows& rows, int64_t result_at) FASTPOOL_INLINE_LAMBDA {
    for_each_block<State>(lines.width, [&]<int kVectors>(int64_t column) FASTPOOL_INLINE_LAMBDA {
      const auto load = [&](int64_t row, int v) FASTPOOL_INLINE_LAMBDA {
        return State::from(source.load(rows.at + row * rows.step + column + v * kLanes<State>),
                           row_tap<Sink>(rows, row));
      };
      auto states = several<kVectors>([&](int v) FASTPOOL_INLINE_LAMBDA { return load(0, v); });
      for (int64_t row = 1; row < rows.count; ++row) {
        unrolled<kVectors>([&](int v) FASTPOOL_INLINE_LAMBDA { states[v].merge(load(row, v)); });
      }
      unrolled<kVectors>([&](int v) FASTPOOL_INLINE_LAMBDA {
        sink.store(result_at + column + v * kLanes<State>, states[v], lines.width);
      });
    });
  });
}

template <class Source, class Sink>
[[gnu::noinline]] void across(const Source& source, const Sink& sink, const Table& table,
                              const Lines& lines, Buffer<typename Sink::State>& buffer) {
  using State = typename Sink::State;
  if (table.merges) {
    if constexpr (kFindsWinners<State> && Source::kIsScratch)
      return merge_rows(source, sink, table, lines);
    throw_unsupported("merging these taps");
  }
  if (table.has_short_runs && lines.width <= kLanes<State>) {
    return fold_short_runs<false>(source, sink, table, lines);
  }
  if constexpr (!kIsBaseline) {
    // Where lines share the call for each run, only the very shortest ones are not worth it.
    const int64_t runs = std::ssize(table.runs);
    const bool calls_often = lines.count == 1 || (runs > 2 && table.results.count < 2 * runs);
    if (table.has_short_runs && calls_often &&
        lines.width <= tuning::kMostShortRunVectors * kLanes<State>) {
      return fold_short_runs<true>(source, sink, table, lines);
    }
  }
  const bool rows_touch = lines.source.step == lines.width && lines.result.step == lines.width;
  // A run is taken on all the lines at once, unless stores overhang and so must come in order.
  const int64_t together = lines.width >= kLanes<State> || table.runs.size() == 1 ? lines.count : 1;
  for (int64_t line = 0; line < lines.count; line += together) {
    int64_t result_at = lines.result.at + line * lines.result.pitch;
    for (const Run& run : table.runs) {
      const Rows rows{
          .at = lines.source.at + line * lines.source.pitch + run.first * lines.source.step,
          .count = run.taps,
          .step = table.step * lines.source.step,
          .code = run.code,
          .code_step = run.code_step,
          .code_range = table.code_range,
          .streams = table.streams,
          .joins = table.joins};
      // At stride 1, the rows of a whole run are one long row.
      const bool is_one_row = rows_touch && run.advance == 1 && run.code_advance == 0 && !run.fans;
      const bool repeats = !kHasSecond<State> && run.advance == 0 && !run.fans &&
                           run.length >= tuning::kFewestRepeats &&
                           run.length * lines.width >= tuning::kFewestRepeated;
      const Results results{.at = result_at,
                            .width = is_one_row ? run.length * lines.width : lines.width,
                            .count = is_one_row || repeats ? 1 : run.length,
                            .step = lines.result.step,
                            .advance = run.advance * lines.source.step,
                            .code_advance = run.code_advance,
                            .lines = together,
                            .source_pitch = lines.source.pitch,
                            .pitch = lines.result.pitch};
      fold_run(source, sink, rows, results, run.fans, buffer);
      for (int64_t i = 0; repeats && i < together; ++i) {
        sink.repeat(result_at + i * lines.result.pitch, lines.width, lines.result.step, run.length);
      }
      result_at += (run.fans ? 2 : 1) * run.length * lines.result.step;
    }
  }
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
