// Folds whole rows of a source into rows of results, with the running results in registers.
#pragma once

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
    if constexpr (kTaps == kAnyTaps) {
      for_each_block<State>(
          results.width, [&]<int kVectors>(int64_t column) FASTPOOL_INLINE_LAMBDA {
            fold_vectors<kVectors>(source, sink, rows, column, results.at, kCount);
          });
    } else {
      for (int64_t column = 0; column < last; column += kCount) {
        fold_vector<kTaps, kFans>(source, sink, rows, results, column, kCount);
      }
      fold_vector<kTaps, kFans>(source, sink, rows, results, last, kCount);
    }
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
