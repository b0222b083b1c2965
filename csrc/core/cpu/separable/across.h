// The plain pass: each result is a row, folded from whole rows of the source.
#pragma once

#include "core/cpu/runtime/threads.h"
#include "core/cpu/separable/stream.h"
#include "core/cpu/separable/table.h"
#include "core/cpu/vec/memory.h"

namespace fastpool::cpu::CPU_CAPABILITY {

// Gradients that go on to another pass are matched to a range of codes, the last ones to one code.
template <class Sink, class L = typename Sink::State::Lanes>
FASTPOOL_INLINE auto tap_for(typename L::Code code, int64_t range) {
  if constexpr (kRoutes<typename Sink::State> && Sink::kIsScratch) {
    return OuterTap<typename L::Code>{code, L::code(range)};
  } else {
    return Tap<typename L::Code>{code};
  }
}

template <class Sink>
FASTPOOL_INLINE auto row_tap(const Rows& rows, int64_t row, int64_t further = 0) {
  const int64_t code = rows.code + row * rows.code_step + further;
  return tap_for<Sink>(Sink::State::Lanes::code(code), rows.code_range);
}

// Folds `kVectors` neighbouring vectors of at least one row.
template <int kVectors, class Source, class Sink>
FASTPOOL_INLINE void fold_vectors(const Source& source, const Sink& sink, const Rows& rows,
                                  int64_t column, int64_t result_at, int64_t width) {
  using State = typename Sink::State;
  constexpr int64_t kCount = kLanes<State>;
  const auto fold_branch = [&](int64_t first, int64_t end) FASTPOOL_INLINE_LAMBDA {
    int64_t at = rows.at + column + first * rows.step;
    source.template fetch_ahead<kVectors>(at);
    auto states = several<kVectors>([&](int v) FASTPOOL_INLINE_LAMBDA {
      return State::from(source.load(at + v * kCount), row_tap<Sink>(rows, first));
    });
    for (int64_t row = first + 1; row < end; ++row) {
      at += rows.step;
      source.template fetch_ahead<kVectors>(at);
      const auto row_code = row_tap<Sink>(rows, row);
      unrolled<kVectors>([&](int v) FASTPOOL_INLINE_LAMBDA {
        states[v].take(source.load(at + v * kCount), row_code);
      });
    }
    return states;
  };
  // A sum has the same two levels here as in `fold_tree`. An extreme gains only from the short
  // chains of its branches, which a block of vectors has no need of.
  constexpr bool kBranches = kIsFloatSum<State> || (State::kIs.idempotent && kVectors == 1);
  const int64_t branch = kBranches && rows.branch > 0 ? rows.branch : rows.count;
  auto states = fold_branch(0, branch);
  if constexpr (kBranches) {
    for (int64_t first = branch; first < rows.count; first += branch) {
      const auto next = fold_branch(first, std::min(first + branch, rows.count));
      unrolled<kVectors>([&](int v)
                             FASTPOOL_INLINE_LAMBDA { states[v].take(next[v], tap<State>(0)); });
    }
  }
  unrolled<kVectors>([&](int v) FASTPOOL_INLINE_LAMBDA {
    sink.store(result_at + column + v * kCount, states[v], kVectors > 1 ? kCount : width);
  });
}

// Covers a row with `visit<kVectors>(column)`: whole blocks of vectors first, and then single ones.
template <class State, class Visit>
FASTPOOL_INLINE void for_each_block(int64_t width, Visit visit) {
  constexpr int64_t kCount = kLanes<State>;
  constexpr int kVectors = kBlockVectors<State>;
  int64_t done = 0;
  for (; done + kVectors * kCount <= width; done += kVectors * kCount) {
    visit.template operator()<kVectors>(done);
  }
  for (; done < width; done += kCount) {
    visit.template operator()<1>(std::max<int64_t>(std::min(done, width - kCount), 0));
  }
}

constexpr int kAnyTaps = -1;

// On each of some lines, several results `step` apart whose rows move on steadily.
struct Results {
  int64_t at = 0;
  int64_t width = 0;
  int64_t count = 1;
  int64_t step = 0;
  int64_t advance = 0;
  int64_t code_advance = 0;
  int64_t lines = 1;
  int64_t source_pitch = 0;
  int64_t pitch = 0;
};

// With `kFans`, each result is followed by one that reads its last row alone.
template <int kTaps, bool kFans, class Source, class Sink>
FASTPOOL_INLINE void fold_vector(const Source& source, const Sink& sink, const Rows& rows,
                                 const Results& results, int64_t column, int64_t count) {
  using State = typename Sink::State;
  if constexpr (kTaps == kAnyTaps) {
    fold_vectors<1>(source, sink, rows, column, results.at, count);
  } else if constexpr (kTaps == 0) {
    sink.store(results.at + column, State::none(), count);
  } else {
    State last = stream(source, rows.at + column);
    State state = State::from(last, row_tap<Sink>(rows, 0));
    unrolled<kTaps - 1>([&](int i) FASTPOOL_INLINE_LAMBDA {
      last = stream(source, rows.at + column + (i + 1) * rows.step);
      state.take(last, row_tap<Sink>(rows, i + 1));
    });
    sink.store(results.at + column, state, count);
    if constexpr (kFans) {
      const auto next_tap = row_tap<Sink>(rows, kTaps - 1, rows.code_range);
      sink.store(results.at + results.step + column, State::from(last, next_tap), count);
    }
  }
}

// Small enough for its loops to keep everything in registers, so never inlined.
template <int kTaps, bool kFans = false, class Source, class Sink>
[[gnu::noinline]] void fold_rows(const Source& shared_source, const Sink& shared_sink,
                                 const Rows& first_rows, const Results& all_results) {
  using State = typename Sink::State;
  constexpr int64_t kCount = kLanes<State>;
  constexpr int64_t kBlock = kBlockVectors<State> * kCount;
  const Source source = shared_source;
  const Sink sink = shared_sink;
  Rows rows = first_rows;
  Results results = all_results;
  const auto for_each_result = [&](auto fold) FASTPOOL_INLINE_LAMBDA {
    for (int64_t line = 0; line < all_results.lines; ++line) {
      rows.at = first_rows.at + line * all_results.source_pitch;
      rows.code = first_rows.code;
      results.at = all_results.at + line * all_results.pitch;
      for (int64_t left = results.count; left > 0; --left) {
        fold();
        rows.at += results.advance;
        rows.code += results.code_advance;
        results.at += (kFans ? 2 : 1) * results.step;
      }
    }
  };
  if (results.width <= kCount) {
    return for_each_result([&]() FASTPOOL_INLINE_LAMBDA {
      fold_vector<kTaps, kFans>(source, sink, rows, results, 0, results.width);
    });
  }
  const int64_t last = results.width - kCount;
  for_each_result([&]() FASTPOOL_INLINE_LAMBDA {
    int64_t column = 0;
    if constexpr (kTaps == kAnyTaps) {
      for (; column + kBlock <= results.width; column += kBlock) {
        fold_vectors<kBlockVectors<State>>(source, sink, rows, column, results.at, kCount);
      }
      if (column == results.width) return;
    }
    for (; column < last; column += kCount) {
      fold_vector<kTaps, kFans>(source, sink, rows, results, column, kCount);
    }
    fold_vector<kTaps, kFans>(source, sink, rows, results, last, kCount);
  });
}

template <class Source, class Sink, class State = typename Sink::State>
void fold_few_rows(const Source& source, const Sink& sink, Rows rows, int64_t result_at,
                   int64_t width) {
  int64_t done = 0;
  if constexpr (kMayStream<Source, Sink>) {
    if (rows.stream_at(width)) {
      done = stream_rows(source, sink, rows, result_at, width);
      if (done == width) return;
      done = std::min(done, width - kLanes<State>);
    }
  }
  rows.at += done;
  fold_rows<kAnyTaps>(source, sink, rows, {.at = result_at + done, .width = width - done});
}

// Short rows stay in cache from one vector to the next, so the lowest two levels of their tree need
// no memory. An extreme has no error to bound, and its two levels may be of any length.
template <class State>
bool fits_register_tree(const Rows& rows, int64_t width) {
  const bool has_two_levels =
      rows.count <= tuning::kBranches * tuning::kBranches ||
      (State::kIs.idempotent && width < kBlockVectors<State> * kLanes<State>);
  return has_two_levels && width <= tuning::kWidestRegisterTree;
}

inline Rows in_branches(Rows rows) {
  rows.branch = ceil_div(rows.count, ceil_div(rows.count, tuning::kBranches));
  return rows;
}

// Folds many rows as a tree, whose shape depends on their number alone. `levels` has room for
// `kBranches` rows at each level below this one.
template <class Source, class Sink>
void fold_tree(Source source, Sink sink, Rows rows, int64_t result_at, int64_t width,
               Scratch<typename Sink::State> levels) {
  if (rows.count <= tuning::kBranches) return fold_few_rows(source, sink, rows, result_at, width);
  using State = typename Sink::State;
  if (rows.count <= tuning::kBranches * tuning::kBranches &&
      fits_register_tree<State>(rows, width)) {
    return fold_few_rows(source, sink, in_branches(rows), result_at, width);
  }
  int64_t branch_rows = tuning::kBranches;
  int64_t depth = 1;
  for (; branch_rows * tuning::kBranches < rows.count; ++depth) branch_rows *= tuning::kBranches;
  const int64_t branches = ceil_div(rows.count, branch_rows);
  branch_rows = ceil_div(rows.count, branches);
  const int64_t pitch = ceil_div<int64_t>(width, kLanes<State>) * kLanes<State>;
  const int64_t level_at = (depth - 1) * tuning::kBranches * pitch;

  const auto fold_branches = [&](int64_t begin, int64_t end, Scratch<State> below) {
    for (int64_t b = begin; b < end; ++b) {
      Rows branch = rows;
      branch.at += b * branch_rows * rows.step;
      branch.code += b * branch_rows * rows.code_step;
      branch.count = std::min(branch_rows, rows.count - b * branch_rows);
      fold_tree(source, levels, branch, level_at + b * pitch, width, below);
    }
  };
  if (threads().is_in_parallel_for() || rows.count * width < 2 * tuning::kThreadElements) {
    fold_branches(0, branches, levels);
  } else {
    parallel_for(0, branches, 1, [&](int64_t begin, int64_t end) {
      Buffer<State> own;
      fold_branches(begin, end, own.with_room(level_at));
    });
  }
  fold_few_rows(levels, sink, {.at = level_at, .count = branches, .step = pitch}, result_at, width);
}

template <class State>
int64_t room_for_levels(int64_t rows, int64_t width) {
  int64_t room = 0;
  for (; rows > tuning::kBranches; rows = ceil_div(rows, tuning::kBranches)) {
    room += tuning::kBranches * (width + kLanes<State>);
  }
  return room;
}

// Narrow rows that touch would leave lanes empty or make short streams, so several at a time are
// folded as one wide row.
template <class Source, class Sink, class State = typename Sink::State>
[[gnu::noinline]] void fold_joined_rows(Source source, Sink sink, Rows rows, int64_t result_at,
                                        int64_t width, Buffer<State>& buffer) {
  constexpr int64_t kJoined = std::max<int64_t>(tuning::kBranches, kLanes<State>);
  Rows wide = rows;
  wide.count /= kJoined;
  wide.step *= kJoined;
  wide.code_step *= kJoined;
  const int64_t parts_at = room_for_levels<State>(wide.count, wide.step);
  const auto scratch = buffer.with_room(parts_at + wide.step);
  fold_tree(source, scratch, wide, parts_at, wide.step, scratch);
  for_each_vector<kLanes<State>>(width, [&](int64_t column) {
    State state = State::none();
    for (int64_t row = wide.count * kJoined; row < rows.count; ++row) {
      state.merge(
          State::from(source.load(rows.at + row * width + column), row_tap<Sink>(rows, row)));
    }
    for (int64_t part = 0; part < kJoined; ++part) {
      state.merge(State::from(scratch.load(parts_at + part * width + column),
                              tap<State>(part * rows.code_step)));
    }
    sink.store(result_at + column, state, width);
  });
}

template <class Source, class Sink, class State = typename Sink::State>
[[gnu::noinline]] void fold_many_rows(Source source, Sink sink, Rows rows, int64_t result_at,
                                      int64_t width, Buffer<State>& buffer) {
  if (rows.join_at(width)) {
    return fold_joined_rows(source, sink, rows, result_at, width, buffer);
  }
  const int64_t columns = std::min(width, tuning::kTreeColumns);
  const auto levels = buffer.with_room(room_for_levels<State>(rows.count, columns));
  for (int64_t done = 0; done < width; done += columns) {
    // The last strip steps back, but only as far as a whole vector needs.
    const int64_t strip =
        std::max(std::min(columns, width - done), std::min<int64_t>(width, kLanes<State>));
    const int64_t column = std::min(done, width - strip);
    Rows part = rows;
    part.at += column;
    fold_tree(source, sink, part, result_at + column, strip, levels);
  }
}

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
