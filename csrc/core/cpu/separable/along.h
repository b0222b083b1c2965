// The pass for short windows at stride 1 or 2 along consecutive elements. A vector holds
// neighbouring results, and each tap is one shifted load, masked near the ends of the row.
#pragma once

#include "core/cpu/separable/across.h"

namespace fastpool::cpu::CPU_CAPABILITY {

// Reads a vector's entries in `Shifts::edges`, or at an inside vector stands for none.
template <class State, bool kAtEdge>
struct EdgeReader {
  using L = typename State::Lanes;
  const std::byte* entry;

  FASTPOOL_INLINE typename L::Code next() {
    return L::Code::loadu(std::exchange(entry, entry + kVectorBytes));
  }
  FASTPOOL_INLINE Tap<typename L::Code> first_tap(int64_t code) {
    return {kAtEdge ? next() : L::code(code)};
  }
  FASTPOOL_INLINE State real(State state) {
    // The width comes first, so its taps have no code yet, whatever lies outside the row.
    if constexpr (kFindsWinners<State>) state.code = L::code(0);
    return kAtEdge ? only(next(), state) : state;
  }
};

template <int kStride, int kTaps, class Source, class Edge>
FASTPOOL_INLINE auto fold_shifted(const Source& source, Edge& edge, int64_t at, const Phase& phase,
                                  int64_t step, int64_t code_step) {
  using State = typename Source::State;
  const int taps = kTaps == kAnyTaps ? phase.taps : kTaps;
  const auto first_tap = edge.first_tap(phase.code);
  const auto later_tap = [&](int t) FASTPOOL_INLINE_LAMBDA {
    return tap<State>(phase.code + t * code_step);
  };
  at += phase.first;
  if constexpr (kStride == 1) {
    if (taps == 0) return State::none();
    State state = State::from(edge.real(stream(source, at)), first_tap);
    const auto take = [&](int t) FASTPOOL_INLINE_LAMBDA {
      state.take(edge.real(source.load(at + (t + 1) * step)), later_tap(t + 1));
    };
    if constexpr (kTaps == kAnyTaps) {
      int t = 0;
      for (; t + 2 < taps; t += 2) unrolled<2>([&](int i) FASTPOOL_INLINE_LAMBDA { take(t + i); });
      if (t + 1 < taps) take(t);
    } else {
      unrolled<kTaps - 1>(take);
    }
    return state;
  } else {
    // One pair of loads serves an even tap and the odd one after it.
    State low = stream(source, at);
    State high = stream(source, at + kLanes<State>);
    const auto half = [&]<int kParity>() FASTPOOL_INLINE_LAMBDA {
      return edge.real(move_lanes([](auto a, auto b) { return unzip<kParity>(a, b); }, low, high));
    };
    State state = State::from(half.template operator()<0>(), first_tap);
    for (int t = 1; t < taps; t += 2) {
      state.take(half.template operator()<1>(), later_tap(t));
      if (t + 1 == taps) break;
      low = source.load(at + t + 1);
      high = source.load(at + t + 1 + kLanes<State>);
      state.take(half.template operator()<0>(), later_tap(t + 1));
    }
    return move_lanes([](auto a) { return sort_unzipped(a); }, state);
  }
}

// `kOddTaps` is for the second phase, and 0 where there is only one.
template <int kStride, int kTaps, int kOddTaps, class Source, class Sink>
[[gnu::noinline]] void along_lines(const Source source, const Sink sink, const Table& table,
                                   const Lines lines) {
  using State = typename Sink::State;
  using L = typename State::Lanes;
  constexpr int64_t kCount = kLanes<State>;
  const Shifts& shifts = table.shifts;
  const Phase even = shifts.phases[0];
  const Phase odd = shifts.phases[1];
  const int64_t step = table.step;
  const int64_t code_step = table.code_step;
  const int64_t results = table.results.count;
  const auto adds_origin = L::code(shifts.adds_origin ? -1 : 0);
  const auto first_origins =
      L::add_codes(L::lane_numbers() * L::code(kStride), L::code(shifts.origin));
  const auto origins_at = [&](int64_t i) FASTPOOL_INLINE_LAMBDA {
    return adds_origin & L::add_codes(first_origins, L::code(kStride * i));
  };
  const auto pool = [&]<bool kAtEdge>(EdgeReader<State, kAtEdge> edge, int64_t source_at,
                                      int64_t result_at, int64_t left,
                                      [[maybe_unused]]
                                      typename L::Code origins) FASTPOOL_INLINE_LAMBDA {
    State state = fold_shifted<kStride, kTaps>(source, edge, source_at, even, step, code_step);
    if constexpr (kOddTaps == 0) {
      if constexpr (kFindsWinners<State>) state.code = L::add_codes(state.code, origins);
      sink.store(result_at, state, left);
    } else {
      const State other = fold_shifted<1, kOddTaps>(source, edge, source_at, odd, step, code_step);
      sink.store(result_at, move_lanes([](auto a, auto b) { return zip<0>(a, b); }, state, other),
                 left);
      if (left <= kCount) return;
      sink.store(result_at + kCount,
                 move_lanes([](auto a, auto b) { return zip<1>(a, b); }, state, other),
                 left - kCount);
    }
  };

  // Each edge goes down all the lines, the last first: what it stores past a row is then
  // overwritten.
  constexpr int64_t kPhases = kOddTaps == 0 ? 1 : 2;
  const std::byte* entry = shifts.edges.data() + shifts.edges.size();
  for (int64_t vector = shifts.vectors - 1; vector >= 0; --vector) {
    if (vector == shifts.inside_end - 1) vector = shifts.inside_begin - 1;
    if (vector < 0) break;
    entry -= (even.taps + odd.taps + kPhases) * kVectorBytes;
    const int64_t i = vector * kCount;
    const auto origins = origins_at(i);
    int64_t source_at = lines.source.at + kStride * i;
    int64_t result_at = lines.result.at + kPhases * i;
    for (int64_t left = lines.count; left > 0; --left) {
      pool(EdgeReader<State, true>{entry}, source_at, result_at, results - kPhases * i, origins);
      source_at += lines.source.pitch;
      result_at += lines.result.pitch;
    }
  }

  const int64_t begin = shifts.inside_begin * kCount;
  const int64_t end = shifts.inside_end * kCount;
  const auto origin_step = adds_origin & L::code(kStride * kCount);
  for (int64_t line = 0; begin < end && line < lines.count; ++line) {
    const int64_t source_at = lines.source.at + line * lines.source.pitch;
    const int64_t result_at = lines.result.at + line * lines.result.pitch;
    auto origins = origins_at(begin);
    for (int64_t i = begin; i < end; i += kCount, origins = L::add_codes(origins, origin_step)) {
      pool(EdgeReader<State, false>{}, source_at + kStride * i, result_at + kPhases * i,
           kPhases * kCount, origins);
    }
  }
}

template <Direction kTo, class Source, class Sink>
void along(const Source& source, const Sink& sink, const Table& table, const Lines& lines) {
  const auto run = [&]<int kStride, int kTaps, int kOddTaps = 0>() {
    along_lines<kStride, kTaps, kOddTaps>(source, sink, table, lines);
  };
  [[maybe_unused]] const int taps = table.shifts.phases[0].taps;
  [[maybe_unused]] const int odd_taps = table.shifts.phases[1].taps;
  using State = typename Source::State;
  // Winners start from scratch memory only in the few tiles at the ends of a tensor.
  constexpr bool kSpecialises = !kIsRareJob<State> && !(kFindsWinners<State> && Source::kIsScratch);
  if (table.shifts.source_stride == 1 && table.shifts.phase_count == 1) {
    if constexpr (kSpecialises) {
      if (taps == 3) return run.template operator()<1, 3>();
      if (taps == 5) return run.template operator()<1, 5>();
    }
    run.template operator()<1, kAnyTaps>();
  } else if constexpr (kTo == Direction::kForward) {
    if constexpr (kSpecialises) {
      if (taps == 2) return run.template operator()<2, 2>();
      if (taps == 3) return run.template operator()<2, 3>();
    }
    run.template operator()<2, kAnyTaps>();
  } else {
    if constexpr (kSpecialises) {
      if (taps == 1 && odd_taps == 1) return run.template operator()<1, 1, 1>();
      if (taps == 1 && odd_taps == 2) return run.template operator()<1, 1, 2>();
      if (taps == 2 && odd_taps == 1) return run.template operator()<1, 2, 1>();
    }
    run.template operator()<1, kAnyTaps, kAnyTaps>();
  }
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
