// The pass for short windows of any kind over few channels or none. A vector holds neighbouring
// results, and each tap is one permutation of the sources that were loaded for all of them.
//
//   sources   a b c d e f g h       Windows of 2 at stride 3.
//   tap 0     a d g                 places 0 3 6
//   tap 1     b e h                 places 1 4 7
#pragma once

#include "core/cpu/separable/across.h"

namespace fastpool::cpu::CPU_CAPABILITY {

// The windows of one vector of results, as permutations.h lays them out.
template <class State>
struct WindowLanes {
  using Code = typename State::Lanes::Code;
  Code places, taps, code, code_step;

  // Moves `lanes` on to the next ones.
  static FASTPOOL_INLINE WindowLanes read(const std::byte*& lanes) {
    const auto next = [&](bool is_there) FASTPOOL_INLINE_LAMBDA {
      return is_there ? Code::loadu(std::exchange(lanes, lanes + kVectorBytes)) : Code(0);
    };
    return {next(true), next(true), next(State::kIs.coded), next(State::kIs.coded)};
  }
};

template <Direction kTo, bool kReloads, bool kMerges, class Sink, class Source>
FASTPOOL_INLINE auto fold_permuted(const Source& source, int64_t at, const Table& table,
                                   const Permutation& item, int64_t step,
                                   WindowLanes<typename Sink::State> windows) {
  using State = typename Sink::State;
  using L = typename State::Lanes;
  constexpr int kVectors = permuted_vectors(kTo);
  State low, high;
  const auto load = [&]() FASTPOOL_INLINE_LAMBDA {
    source.template fetch_ahead<kVectors>(at);
    low = source.load(at);
    high = kVectors > 1 ? source.load(at + kLanes<State>) : low;
  };
  const auto current = [&]() FASTPOOL_INLINE_LAMBDA {
    State state =
        move_lanes([&](auto a, auto b)
                       FASTPOOL_INLINE_LAMBDA { return permuted<kVectors>(a, b, windows.places); },
                   low, high);
    if constexpr (kFindsWinners<State> && !Source::kIsScratch) state.code = L::code(0);
    return state;
  };
  const auto with_next_tap = [&](State state) FASTPOOL_INLINE_LAMBDA {
    if constexpr (kReloads) {
      at += step;
      load();
    } else {
      windows.places = L::add_codes(windows.places, L::code(step));
    }
    windows.code = L::add_codes(windows.code, windows.code_step);
    const auto tap = tap_for<Sink>(windows.code, table.code_range);
    if constexpr (kMerges) {
      state.merge(State::from(current(), tap));
    } else {
      state.take(current(), tap);
    }
    return state;
  };
  const auto if_real = [&](int64_t tap, const State& state,
                           const State& otherwise) FASTPOOL_INLINE_LAMBDA {
    return select_state(L::precedes(L::code(tap), windows.taps), state, otherwise);
  };

  load();
  State state = State::from(current(), tap_for<Sink>(windows.code, table.code_range));
  if (item.fewest_taps == 0) state = if_real(0, state, State::none());
  int64_t tap = 1;
  for (; tap < item.fewest_taps; ++tap) state = with_next_tap(state);
  for (; tap < item.most_taps; ++tap) state = if_real(tap, with_next_tap(state), state);
  return state;
}

template <Direction kTo, bool kReloads, bool kMerges = false, class Source, class Sink>
[[gnu::noinline]] void permute_lines(const Source source, const Sink sink, const Table& table,
                                     const Lines lines) {
  using State = typename Sink::State;
  using L = typename State::Lanes;
  const Permutations& all = table.permutations;
  const int64_t results = table.results.count * all.row;
  const int64_t step = table.step * all.row;
  const bool lines_touch =
      lines.source.pitch == table.sources.count * all.row && lines.result.pitch == results;
  const int64_t together = lines_touch ? all.lines : 1;
  for (int64_t line = 0; line < lines.count; line += together) {
    const int64_t line_at = lines.source.at + line * lines.source.pitch;
    int64_t result_at = lines.result.at + line * lines.result.pitch;
    const int64_t end = result_at + results * std::min(together, lines.count - line);
    const std::byte* lanes = all.lanes.data();
    for (const Permutation item : all.items) {
      auto windows = WindowLanes<State>::read(lanes);
      int64_t at = line_at + item.source_at;
      for (int64_t left = item.repeats; left > 0; --left) {
        // Idle lanes are stored too, where later results will overwrite them.
        sink.store(
            result_at,
            fold_permuted<kTo, kReloads, kMerges, Sink>(source, at, table, item, step, windows),
            end - result_at);
        at += item.source_advance;
        result_at += item.results;
        windows.code = L::add_codes(windows.code, L::code(item.code_advance));
      }
    }
  }
}

template <Direction kTo, class Source, class Sink>
void permute(const Source& source, const Sink& sink, const Table& table, const Lines& lines) {
  const int64_t row = table.permutations.row;
  const bool rows_touch = (lines.source.step == row || table.sources.count <= 1) &&
                          (lines.result.step == row || table.results.count == 1);
  if (lines.width != row || !rows_touch) throw_unsupported("a permutation of rows with gaps");
  if (table.permutations.merges) {
    if constexpr (kFindsWinners<typename Sink::State> && Source::kIsScratch) {
      return permute_lines<kTo, true, true>(source, sink, table, lines);
    }
    throw_unsupported("merging these taps");
  }
  table.permutations.reloads ? permute_lines<kTo, true>(source, sink, table, lines)
                             : permute_lines<kTo, false>(source, sink, table, lines);
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
