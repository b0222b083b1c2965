// The pass for short windows of any kind over few channels or none. A vector holds neighbouring
// results, and each tap is one permutation of the sources that were loaded for all of them.
//
//   sources   a b c d e f g h       Windows of 2 at stride 3.
//   tap 0     a d g                 places 0 3 6
//   tap 1     b e h                 places 1 4 7
#pragma once

#include "core/cpu/separable/fold_rows.h"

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
FASTPOOL_INLINE auto fold_permuted(const Source& source, int64_t at, int64_t code_range,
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
    const auto tap = tap_for<Sink>(windows.code, code_range);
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
  State state = State::from(current(), tap_for<Sink>(windows.code, code_range));
  if (item.fewest_taps == 0) state = if_real(0, state, State::none());
  int64_t tap = 1;
  for (; tap < item.fewest_taps; ++tap) state = with_next_tap(state);
  for (; tap < item.most_taps; ++tap) state = if_real(tap, with_next_tap(state), state);
  return state;
}

// The steps of the innermost loop, which keeps one item's lanes in registers.
struct PermutedLoop {
  int64_t count, source_step, result_step, code_step;
  int64_t room_step;  // of the results that are left in the line
};

template <Direction kTo, bool kReloads, bool kMerges = false, class Source, class Sink>
[[gnu::noinline]] void permute_lines(const Source source, Sink sink, const Table& table,
                                     const Lines lines) {
  using State = typename Sink::State;
  using L = typename State::Lanes;
  const Permutations& all = table.permutations;
  const int64_t results = table.results.count * all.row;
  const int64_t step = table.step * all.row;
  const int64_t code_range = table.code_range;
  const bool lines_touch =
      lines.source.pitch == table.sources.count * all.row && lines.result.pitch == results;
  const int64_t shared = lines_touch ? all.lines : 1;
  // An item with few repeats goes down several lines instead. Its idle lanes must then stay out of
  // the next line. Without masked stores that is slow, and only a long line pays for it.
  const bool is_one_vector = all.items.size() == 1 && all.items[0].repeats == 1;
  const bool goes_down =
      is_one_vector ||
      ((kHasMaskRegisters || results >= tuning::kFewestUnmaskedResults) &&
       results < std::ssize(all.items) * tuning::kFewestPermutedRepeats * kLanes<State>);
  if (goes_down && !is_one_vector) sink.spill_limit = kNeverSpill;

  for (int64_t line = 0; line < lines.count;) {
    const int64_t together = std::min(shared, lines.count - line);
    const int64_t down = goes_down ? std::min((lines.count - line) / together,
                                              tuning::permuted_lines(kHasMaskRegisters))
                                   : 1;
    const int64_t source_at = lines.source.at + line * lines.source.pitch;
    const int64_t result_at = lines.result.at + line * lines.result.pitch;
    const std::byte* lanes = all.lanes.data();
    int64_t done = 0;
    for (const Permutation item : all.items) {
      const auto first_windows = WindowLanes<State>::read(lanes);
      const PermutedLoop loop = goes_down
                                    ? PermutedLoop{down, together * lines.source.pitch,
                                                   together * lines.result.pitch, 0, 0}
                                    : PermutedLoop{item.repeats, item.source_advance, item.results,
                                                   item.code_advance, item.results};
      for (int64_t repeat = 0; repeat < (goes_down ? item.repeats : 1); ++repeat) {
        auto windows = first_windows;
        windows.code = L::add_codes(windows.code, L::code(repeat * item.code_advance));
        int64_t from = source_at + item.source_at + repeat * item.source_advance;
        int64_t to = result_at + done + repeat * item.results;
        // Idle lanes are stored too, where later results will overwrite them.
        int64_t room = result_at + together * results - to;
        for (int64_t left = loop.count; left > 0; --left) {
          sink.store(to,
                     fold_permuted<kTo, kReloads, kMerges, Sink>(source, from, code_range, item,
                                                                 step, windows),
                     room);
          from += loop.source_step;
          to += loop.result_step;
          room -= loop.room_step;
          windows.code = L::add_codes(windows.code, L::code(loop.code_step));
        }
      }
      done += item.repeats * item.results;
    }
    line += down * together;
  }
}

template <Direction kTo, class Source, class Sink>
void permute(const Source& source, const Sink& sink, const Table& table, const Lines& lines) {
  const int64_t row = table.permutations.row;
  const bool rows_touch = (lines.source.step == row || table.sources.count <= 1) &&
                          (lines.result.step == row || table.results.count == 1);
  if (lines.width != row || !rows_touch) throw_unsupported("a permutation of rows with gaps");
  if (table.merges) {
    if constexpr (kFindsWinners<typename Sink::State> && Source::kIsScratch) {
      return permute_lines<kTo, true, true>(source, sink, table, lines);
    }
    throw_unsupported("merging these taps");
  }
  table.permutations.reloads ? permute_lines<kTo, true>(source, sink, table, lines)
                             : permute_lines<kTo, false>(source, sink, table, lines);
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
