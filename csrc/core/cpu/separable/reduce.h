// The pass for long windows of consecutive elements, none shorter than a vector. Each is folded to
// one vector; a square of those is then transposed, so that they all finish together.
#pragma once

#include "core/cpu/runtime/threads.h"
#include "core/cpu/separable/table.h"
#include "core/cpu/vec/memory.h"

namespace fastpool::cpu::CPU_CAPABILITY {

// A window's last vector steps back to end with it, so only its last `count` lanes are new.
template <class State>
FASTPOOL_INLINE auto unseen_lanes(int64_t count) {
  using L = typename State::Lanes;
  return L::code(kLanes<State> - 1 - count) < L::lane_numbers();
}

// Folds at least one vector's worth. The codes count from `at`, and leave out the lane's number.
template <class Source, class State = typename Source::State>
FASTPOOL_INLINE State fold_stretch(const Source& source, int64_t at, int64_t count) {
  constexpr int64_t kCount = kLanes<State>;
  const auto pair = [&](int64_t first) FASTPOOL_INLINE_LAMBDA {
    State state = source.load(at + first);
    state.take(source.load(at + first + kCount), tap<State>(kCount));
    return state;
  };
  State state = source.load(at);
  int64_t done = kCount;
  // Four vectors meet each other first, which keeps the chain through `state` short. A short sum
  // keeps the order of `reduce_squares`, so that its bits do not depend on its place in the batch.
  const bool in_fours = State::kIs.coded || count > tuning::kBranches * kCount;
  for (; in_fours && done + 4 * kCount <= count; done += 4 * kCount) {
    source.template fetch_ahead<4>(at + done);
    State four = pair(done);
    four.take(pair(done + 2 * kCount), tap<State>(2 * kCount));
    state.take(four, tap<State>(done));
  }
  for (; done + kCount <= count; done += kCount)
    state.take(source.load(at + done), tap<State>(done));
  if (done < count) {
    const auto unseen = unseen_lanes<State>(count - done);
    state.take(only(unseen, source.load(at + count - kCount)), tap<State>(count - kCount));
  }
  return state;
}

template <class State>
constexpr int64_t kLongestStretch = 4 * tuning::kBranches * kLanes<State>;

// The same as a tree, whose shape depends on the length alone.
template <class Source, class State = typename Source::State>
[[gnu::noinline]] State fold_long_stretch(const Source source, int64_t at, int64_t count) {
  constexpr int64_t kLowestLevel = tuning::kBranches * kLongestStretch<State>;
  const int64_t branches =
      std::min(tuning::kBranches,
               ceil_div(count, count <= kLowestLevel ? kLongestStretch<State> : kLowestLevel));
  const int64_t length = count / branches / kLanes<State> * kLanes<State>;
  const auto length_of = [&](int64_t b) { return b + 1 < branches ? length : count - b * length; };
  if (count <= kLowestLevel) {
    // The lowest level has too little work for a call on each branch.
    State state = State::none();
    for (int64_t b = 0; b < branches; ++b) {
      const State part = fold_stretch(source, at + b * length, length_of(b));
      if (b == 0) {
        state = part;
      } else {
        state.take(part, tap<State>(b * length));
      }
    }
    return state;
  }
  std::array<State, tuning::kBranches> parts;
  const auto fold_branches = [&](int64_t begin, int64_t end) {
    for (int64_t b = begin; b < end; ++b) {
      parts[b] = fold_long_stretch(source, at + b * length, length_of(b));
    }
  };
  if (count < 2 * tuning::kThreadElements) {
    fold_branches(0, branches);
  } else {
    parallel_for(0, branches, 1, fold_branches);
  }
  for (int64_t b = 1; b < branches; ++b) parts[0].take(parts[b], tap<State>(b * length));
  return parts[0];
}

// Makes lane i the whole result of `square[i]`.
template <class State>
FASTPOOL_INLINE State finish_square(StateSquare<State>& square) {
  transpose_states<State>(square);
  unrolled<kLanes<State>>([&](int lane) FASTPOOL_INLINE_LAMBDA {
    square[lane] = State::from(square[lane], tap<State>(lane));
  });
  // Merges the upper half into the lower, again and again.
  unrolled<kLanes<State> - 1>([&](int step) FASTPOOL_INLINE_LAMBDA {
    const unsigned lane = kLanes<State> - 1 - step;
    square[lane - (1U << (31 - __builtin_clz(lane)))].merge(square[lane]);
  });
  return square[0];
}

template <class State>
[[gnu::noinline]] State finish_partials(const State* partials) {
  auto square = several<kLanes<State>>([&](int i) FASTPOOL_INLINE_LAMBDA { return partials[i]; });
  return finish_square<State>(square);
}

// Short windows of one length, evenly spaced, go a square at a time in one loop.
template <class Source, class Sink>
[[gnu::noinline]] void reduce_squares(const Source source, const Sink sink, const Run run,
                                      int64_t source_at, int64_t result_at) {
  using State = typename Sink::State;
  constexpr int64_t kCount = kLanes<State>;
  const int64_t last = run.taps - kCount;
  const auto unseen = unseen_lanes<State>((run.taps - 1) % kCount + 1);
  for_each_vector<kCount>(run.length, [&](int64_t window) FASTPOOL_INLINE_LAMBDA {
    const auto load = [&](int i, int64_t first) FASTPOOL_INLINE_LAMBDA {
      return source.load(source_at + (window + i) * run.advance + first);
    };
    auto square = several<kCount>([&](int i) FASTPOOL_INLINE_LAMBDA { return load(i, 0); });
    for (int64_t first = kCount; first < last; first += kCount) {
      unrolled<kCount>([&](int i) FASTPOOL_INLINE_LAMBDA { square[i].merge(load(i, first)); });
    }
    if (last > 0) {
      unrolled<kCount>(
          [&](int i) FASTPOOL_INLINE_LAMBDA { square[i].merge(only(unseen, load(i, last))); });
    }
    sink.store(result_at + window, finish_square<State>(square), kCount);
  });
}

template <class Source, class Sink>
[[gnu::noinline]] void reduce_each(const Source source, const Sink sink, const Table& table,
                                   const Lines lines) {
  using State = typename Sink::State;
  std::array<State, kLanes<State>> partials;
  partials.fill(State::none());
  int64_t filled = 0;
  int64_t result_at = lines.result.at;
  const auto flush = [&]() {
    sink.store(result_at, finish_partials(partials.data()), filled);
    result_at += std::exchange(filled, 0);
  };
  const bool results_touch = lines.result.pitch == table.results.count;
  for (int64_t line = 0; line < lines.count; ++line) {
    for (const Run& run : table.runs) {
      for (int64_t i = 0; i < run.length; ++i) {
        const int64_t at =
            lines.source.at + line * lines.source.pitch + run.first + i * run.advance;
        const State state = run.taps <= kLongestStretch<State>
                                ? fold_stretch(source, at, run.taps)
                                : fold_long_stretch(source, at, run.taps);
        partials[filled] = State::from(state, tap<State>(run.code + i * run.code_advance));
        if (++filled == kLanes<State>) flush();
      }
    }
    if (results_touch && line + 1 < lines.count) continue;
    if (filled > 0) flush();
    result_at = lines.result.at + (line + 1) * lines.result.pitch;
  }
}

template <class Source, class Sink>
void reduce(const Source& source, const Sink& sink, const Table& table, Lines lines) {
  constexpr int64_t kCount = kLanes<typename Sink::State>;
  Run run = table.runs[0];
  if (run.length == 1 && lines.result.pitch == 1) {
    // One window on each line is a run too.
    run.length = lines.count;
    run.advance = lines.source.pitch;
  }
  // Codes or narrow lanes make a square too large for the registers.
  using State = typename Sink::State;
  if constexpr (!State::kIs.coded && sizeof(typename State::Lanes::Scalar) >= sizeof(float)) {
    if (table.runs.size() == 1 && run.length >= kCount && run.taps <= tuning::kBranches * kCount) {
      for (int64_t line = 0; line < (lines.result.pitch == 1 ? 1 : lines.count); ++line) {
        reduce_squares(source, sink, run, lines.source.at + line * lines.source.pitch + run.first,
                       lines.result.at + line * lines.result.pitch);
      }
      return;
    }
  }
  reduce_each(source, sink, table, lines);
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
