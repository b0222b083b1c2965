// The pass for long overlapping windows. All the windows that contain one pivot are a suffix of
// what lies before it and a prefix of what lies after, so each costs about three steps. Nothing is
// ever subtracted, so an infinity or a NaN stays in its own windows.
//
//   elements   a b c d | e f g      The pivot is the bar.
//   window 0   a b c d |            suffix(a)
//   window 1     b c d | e          suffix(b) with prefix(e)
//   window 2       c d | e f        suffix(c) with prefix(f)
#pragma once

#include "core/cpu/separable/fold_rows.h"

namespace fastpool::cpu::CPU_CAPABILITY {

template <int kVectors, class Source, class Sink>
FASTPOOL_INLINE void slide_vectors(const Source& source, const Sink& sink, const Table& table,
                                   const Lines& lines, int64_t source_at, int64_t result_at,
                                   const Scratch<typename Sink::State>& suffixes) {
  using State = typename Sink::State;
  constexpr int64_t kCount = kLanes<State>;
  const auto each = [](auto function) FASTPOOL_INLINE_LAMBDA { unrolled<kVectors>(function); };
  // Partial results serve many windows, so their codes count from the start of the line.
  const int64_t code_step = table.code_step;
  const auto load = [&](int64_t place, int v) FASTPOOL_INLINE_LAMBDA {
    return State::from(source.load(source_at + place * lines.source.step + v * kCount),
                       tap<State>(place * code_step));
  };
  const auto store = [&](const Run& run, int v, const State& state) FASTPOOL_INLINE_LAMBDA {
    sink.store(result_at + v * kCount,
               State::from(state, tap<State>(run.code - run.first * code_step)),
               kVectors > 1 ? kCount : lines.width);
  };
  const auto in_order = tap<State>(0);

  const Run* run = table.runs.data();
  const Run* const end = run + table.runs.size();
  while (run != end) {
    if (run->taps == 0) {
      each([&](int v) FASTPOOL_INLINE_LAMBDA { store(*run, v, State::none()); });
      ++run;
      result_at += lines.result.step;
      continue;
    }
    const int64_t first = run->first;
    const int64_t pivot = table.pivot_from(run);
    const auto suffix_at = [&](int64_t place, int v) FASTPOOL_INLINE_LAMBDA {
      return ((place - first) * kVectors + v) * kCount;
    };
    auto partial =
        several<kVectors>([&](int v) FASTPOOL_INLINE_LAMBDA { return load(pivot - 1, v); });
    each([&](int v) FASTPOOL_INLINE_LAMBDA {
      suffixes.store(suffix_at(pivot - 1, v), partial[v], kCount);
    });
    for (int64_t place = pivot - 2; place >= first; --place) {
      each([&](int v) FASTPOOL_INLINE_LAMBDA {
        const State later = partial[v];
        partial[v] = load(place, v);
        partial[v].take(later, in_order);
        suffixes.store(suffix_at(place, v), partial[v], kCount);
      });
    }

    // Windows that end at the pivot have no prefix.
    const auto has_pivot = [&] { return run != end && run->taps > 0 && run->first < pivot; };
    for (; has_pivot() && run->first + run->taps == pivot; ++run, result_at += lines.result.step) {
      each([&](int v)
               FASTPOOL_INLINE_LAMBDA { store(*run, v, suffixes.load(suffix_at(run->first, v))); });
    }
    if (!has_pivot()) continue;
    each([&](int v) FASTPOOL_INLINE_LAMBDA { partial[v] = load(pivot, v); });
    for (int64_t next = pivot + 1; has_pivot(); ++run, result_at += lines.result.step) {
      const Run& window = *run;
      for (; next < window.first + window.taps; ++next) {
        each([&](int v) FASTPOOL_INLINE_LAMBDA { partial[v].take(load(next, v), in_order); });
      }
      each([&](int v) FASTPOOL_INLINE_LAMBDA {
        State state = suffixes.load(suffix_at(window.first, v));
        state.take(partial[v], in_order);
        store(window, v, state);
      });
    }
  }
}

// Covers the width of each line with `visit<kVectors>(source_at, result_at)`.
template <class State, class Visit>
FASTPOOL_INLINE void for_each_block(const Lines& lines, Visit visit) {
  for (int64_t line = 0; line < lines.count; ++line) {
    const int64_t source_at = lines.source.at + line * lines.source.pitch;
    const int64_t result_at = lines.result.at + line * lines.result.pitch;
    for_each_block<State>(lines.width, [&]<int kVectors>(int64_t column) FASTPOOL_INLINE_LAMBDA {
      visit.template operator()<kVectors>(source_at + column, result_at + column);
    });
  }
}

template <class Source, class Sink>
[[gnu::noinline]] void slide(const Source source, const Sink sink, const Table& table,
                             const Lines lines, Buffer<typename Sink::State>& buffer) {
  using State = typename Sink::State;
  constexpr int64_t kCount = kLanes<State>;
  const auto suffixes = buffer.with_room(
      table.most_taps * std::min(lines.width + kCount, kBlockVectors<State> * kCount));
  for_each_block<State>(
      lines, [&]<int kVectors>(int64_t source_at, int64_t result_at) FASTPOOL_INLINE_LAMBDA {
        slide_vectors<kVectors>(source, sink, table, lines, source_at, result_at, suffixes);
      });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
