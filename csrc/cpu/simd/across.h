// The plain pass: each result is a row, folded from whole rows of the source.
#pragma once

#include <ATen/Parallel.h>

#include "cpu/simd/memory.h"
#include "cpu/table.h"

namespace fastpool::cpu::CPU_CAPABILITY {

// The rows that one result reads.
struct Rows {
  int64_t at = 0;
  int64_t count = 0;
  int64_t step = 0;
  int64_t code = 0;
  int64_t code_step = 0;
  int64_t code_range = 1;
};

// Gradients that go on to another pass are matched to a range of codes, the last ones to one code.
template <class Sink>
FASTPOOL_INLINE auto row_tap(const Rows& rows, int64_t row) {
  using State = typename Sink::State;
  using L = typename State::Lanes;
  const int64_t code = rows.code + row * rows.code_step;
  if constexpr (kRoutes<State> && Sink::kIsScratch) {
    return OuterTap<typename L::Code>{L::code(code), L::code(rows.code_range)};
  } else {
    return tap<State>(code);
  }
}

// Folds `kVectors` neighbouring vectors of at least one row.
template <int kVectors, class Source, class Sink>
FASTPOOL_INLINE void fold_vectors(const Source& source, const Sink& sink, const Rows& rows,
                                  int64_t column, int64_t result_at, int64_t width) {
  using State = typename Sink::State;
  constexpr int64_t kCount = kLanes<State>;
  std::array<State, kVectors> states;
  int64_t at = rows.at + column;
  FASTPOOL_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    states[v] = State::from(source.load(at + v * kCount), row_tap<Sink>(rows, 0));
  }
  for (int64_t row = 1; row < rows.count; ++row) {
    at += rows.step;
    const auto row_code = row_tap<Sink>(rows, row);
    FASTPOOL_UNROLL
    for (int v = 0; v < kVectors; ++v) states[v].take(source.load(at + v * kCount), row_code);
  }
  FASTPOOL_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    sink.store(result_at + column + v * kCount, states[v], kVectors > 1 ? kCount : width);
  }
}

constexpr int kAnyTaps = -1;

template <int kTaps, class Source, class Sink>
FASTPOOL_INLINE void fold_rows(const Source& source, const Sink& sink, Rows rows, int64_t result_at,
                               int64_t width) {
  using State = typename Sink::State;
  constexpr int64_t kCount = kLanes<State>;
  int64_t column = 0;
  if constexpr (kTaps == kAnyTaps) {
    constexpr int kVectors = tuning::kVectorsInFlight;
    for (; column + kVectors * kCount <= width; column += kVectors * kCount) {
      fold_vectors<kVectors>(source, sink, rows, column, result_at, width);
    }
  } else {
    rows.count = kTaps;
  }
  const auto fold = [&](int64_t at, int64_t count) FASTPOOL_INLINE_LAMBDA {
    if constexpr (kTaps == 0) {
      sink.store(result_at + at, State::none(), count);
    } else {
      fold_vectors<1>(source, sink, rows, at, result_at, count);
    }
  };
  for (; column + kCount <= width; column += kCount) fold(column, kCount);
  if (column < width) fold(std::max<int64_t>(width - kCount, 0), width);
}

template <class Source, class Sink>
[[gnu::noinline]] void fold_few_rows(Source source, Sink sink, Rows rows, int64_t result_at,
                                     int64_t width) {
  fold_rows<kAnyTaps>(source, sink, rows, result_at, width);
}

// Folds many rows as a tree, whose shape depends on their number alone. `levels` has room for
// `kBranches` rows at each level below this one.
template <class Source, class Sink>
void fold_tree(Source source, Sink sink, Rows rows, int64_t result_at, int64_t width,
               Scratch<typename Sink::State> levels) {
  if (rows.count <= tuning::kBranches) return fold_few_rows(source, sink, rows, result_at, width);
  using State = typename Sink::State;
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
  if (at::in_parallel_region() || rows.count * width < 2 * tuning::kThreadElements) {
    fold_branches(0, branches, levels);
  } else {
    at::parallel_for(0, branches, 1, [&](int64_t begin, int64_t end) {
      Buffer<State> own;
      fold_branches(begin, end, own.with_room(level_at));
    });
  }
  fold_few_rows(levels, sink, {.at = level_at, .count = branches, .step = pitch}, result_at, width);
}

template <class Source, class Sink>
[[gnu::noinline]] void fold_many_rows(Source source, Sink sink, Rows rows, int64_t result_at,
                                      int64_t width, Buffer<typename Sink::State>& buffer) {
  int64_t room = 0;
  for (int64_t left = rows.count; left > tuning::kBranches;) {
    left = ceil_div(left, tuning::kBranches);
    room += tuning::kBranches * (std::min(width, tuning::kTreeColumns) + kLanes<typename Sink::State>);
  }
  const auto levels = buffer.with_room(room);
  const int64_t columns = std::min(width, tuning::kTreeColumns);
  for (int64_t done = 0; done < width; done += columns) {
    // The last strip steps back, but only as far as a whole vector needs.
    const int64_t strip = std::max(std::min(columns, width - done),
                                   std::min<int64_t>(width, kLanes<typename Sink::State>));
    const int64_t column = std::min(done, width - strip);
    Rows part = rows;
    part.at += column;
    fold_tree(source, sink, part, result_at + column, strip, levels);
  }
}

template <class Source, class Sink>
[[gnu::noinline]] void across(const Source source, const Sink sink, const Table& table,
                              const Lines lines, Buffer<typename Sink::State>& buffer) {
  using State = typename Sink::State;
  const bool rows_touch = lines.source.step == lines.width && lines.result.step == lines.width;
  Rows rows{.step = table.step * lines.source.step,
            .code_step = table.code_step,
            .code_range = table.code_range};
  for (int64_t line = 0; line < lines.count; ++line) {
    int64_t result_at = lines.result.at + line * lines.result.pitch;
    for (const Run run : table.runs) {
      rows.at = lines.source.at + line * lines.source.pitch + run.first * lines.source.step;
      rows.count = run.taps;
      rows.code = run.code;
      // At stride 1, the rows of a whole run are one long row.
      const bool joined = rows_touch && run.advance == 1 && run.code_advance == 0;
      const int64_t width = joined ? run.length * lines.width : lines.width;
      const auto for_each_result = [&](auto fold) FASTPOOL_INLINE_LAMBDA {
        for (int64_t i = 0; i < (joined ? 1 : run.length); ++i) {
          fold(result_at + i * lines.result.step);
          rows.at += run.advance * lines.source.step;
          rows.code += run.code_advance;
        }
      };
      const auto fold_run = [&]<int kTaps>() FASTPOOL_INLINE_LAMBDA {
        for_each_result([&](int64_t at) FASTPOOL_INLINE_LAMBDA {
          fold_rows<kTaps>(source, sink, rows, at, width);
        });
      };
      if (run.taps == 2) {
        fold_run.template operator()<2>();
      } else if (run.taps == 3) {
        fold_run.template operator()<3>();
      } else if (run.taps == 1) {
        fold_run.template operator()<1>();
      } else if (run.taps == 0) {
        fold_run.template operator()<0>();
      } else if (kRoutes<State> || run.taps <= tuning::kBranches) {
        fold_run.template operator()<kAnyTaps>();
      } else if constexpr (!kRoutes<State>) {
        for_each_result([&](int64_t at) { fold_many_rows(source, sink, rows, at, width, buffer); });
      }
      result_at += run.length * lines.result.step;
    }
  }
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
