// The pass for short windows at stride 1 or 2 along consecutive elements, and forward for 4 at
// stride 4. A vector holds neighbouring results, and each tap is one shifted load, masked near the
// ends of the row.
#pragma once

#include "core/cpu/separable/fold_rows.h"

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
  // The states of the next tap, from `load(v)`, with the lanes outside the row taken out.
  template <int kVectors, class Load>
  FASTPOOL_INLINE auto real(Load load) {
    const auto mask = kAtEdge ? next() : L::code(0);
    return several<kVectors>([&](int v) FASTPOOL_INLINE_LAMBDA {
      State state = load(v);
      // The width comes first, so its taps have no code yet, whatever lies outside the row.
      if constexpr (kFindsWinners<State>) state.code = L::code(0);
      return kAtEdge ? only(mask, state) : state;
    });
  }
};

// Folds `kVectors` vectors of results whose sources lie `apart`, and which have the same edge.
template <int kStride, int kTaps, int kVectors, class Source, class Edge>
FASTPOOL_INLINE auto fold_shifted(const Source& source, Edge& edge, int64_t at, int64_t apart,
                                  const Phase& phase, int64_t step, int64_t code_step) {
  using State = typename Source::State;
  const int taps = kTaps == kAnyTaps ? phase.taps : kTaps;
  const auto first_tap = edge.first_tap(phase.code);
  auto states = several<kVectors>([](int) FASTPOOL_INLINE_LAMBDA { return State::none(); });
  if (kTaps == kAnyTaps && taps == 0) return states;
  const auto begin = [&](auto load) FASTPOOL_INLINE_LAMBDA {
    const auto first = edge.template real<kVectors>(load);
    unrolled<kVectors>(
        [&](int v) FASTPOOL_INLINE_LAMBDA { states[v] = State::from(first[v], first_tap); });
  };
  const auto take = [&](int t, auto load) FASTPOOL_INLINE_LAMBDA {
    const auto next = edge.template real<kVectors>(load);
    const auto later_tap = tap<State>(phase.code + t * code_step);
    unrolled<kVectors>([&](int v) FASTPOOL_INLINE_LAMBDA { states[v].take(next[v], later_tap); });
  };
  at += phase.first;
  if constexpr (kStride == 1) {
    begin([&](int v) FASTPOOL_INLINE_LAMBDA { return stream(source, at + v * apart); });
    const auto take_next = [&](int t) FASTPOOL_INLINE_LAMBDA {
      at += step;
      take(t + 1, [&](int v) FASTPOOL_INLINE_LAMBDA { return source.load(at + v * apart); });
    };
    if constexpr (kTaps == kAnyTaps) {
      for (int t = 0; t + 1 < taps; ++t) take_next(t);
    } else {
      unrolled<kTaps - 1>(take_next);
    }
  } else if constexpr (kStride == 4) {
    static_assert(kTaps == 4 && kVectors == 1);
    const auto loaded = several<4>(
        [&](int i) FASTPOOL_INLINE_LAMBDA { return stream(source, at + i * kLanes<State>); });
    const auto quarter = [&]<int kTap>() FASTPOOL_INLINE_LAMBDA {
      return [&](int /*v*/) FASTPOOL_INLINE_LAMBDA {
        const auto half = [](auto a, auto b) { return sort_unzipped(unzip<kTap % 2>(a, b)); };
        return move_lanes(
            [&](auto a, auto b, auto c, auto d) { return unzip<kTap / 2>(half(a, b), half(c, d)); },
            loaded[0], loaded[1], loaded[2], loaded[3]);
      };
    };
    begin(quarter.template operator()<0>());
    take(1, quarter.template operator()<1>());
    take(2, quarter.template operator()<2>());
    take(3, quarter.template operator()<3>());
  } else {
    // One pair of loads serves an even tap and the odd one after it.
    auto loaded = several<2 * kVectors>([&](int i) FASTPOOL_INLINE_LAMBDA {
      return stream(source, at + i / 2 * apart + i % 2 * kLanes<State>);
    });
    const auto half = [&]<int kParity>() FASTPOOL_INLINE_LAMBDA {
      return [&](int v) FASTPOOL_INLINE_LAMBDA {
        return move_lanes([](auto a, auto b) { return unzip<kParity>(a, b); }, loaded[2 * v],
                          loaded[2 * v + 1]);
      };
    };
    begin(half.template operator()<0>());
    for (int t = 1; t < taps; t += 2) {
      take(t, half.template operator()<1>());
      if (t + 1 == taps) break;
      unrolled<2 * kVectors>([&](int i) FASTPOOL_INLINE_LAMBDA {
        loaded[i] = source.load(at + t + 1 + i / 2 * apart + i % 2 * kLanes<State>);
      });
      take(t + 1, half.template operator()<0>());
    }
  }
  if constexpr (kStride > 1) {
    unrolled<kVectors>([&](int v) FASTPOOL_INLINE_LAMBDA {
      states[v] = move_lanes([](auto a) { return sort_unzipped(a); }, states[v]);
    });
  }
  return states;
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
  constexpr int64_t kPhases = kOddTaps == 0 ? 1 : 2;
  const auto origins_at = [&](int64_t i) FASTPOOL_INLINE_LAMBDA {
    return adds_origin & L::add_codes(first_origins, L::code(kStride * i));
  };
  // The same vector of `kVectors` lines.
  const auto pool = [&]<int kVectors, bool kAtEdge>(
                        EdgeReader<State, kAtEdge> edge, int64_t source_at, int64_t result_at,
                        int64_t left,
                        [[maybe_unused]] typename L::Code origins) FASTPOOL_INLINE_LAMBDA {
    auto states = fold_shifted<kStride, kTaps, kVectors>(source, edge, source_at,
                                                         lines.source.pitch, even, step, code_step);
    if constexpr (kOddTaps == 0) {
      unrolled<kVectors>([&](int v) FASTPOOL_INLINE_LAMBDA {
        if constexpr (kFindsWinners<State>) states[v].code = L::add_codes(states[v].code, origins);
        sink.store(result_at + v * lines.result.pitch, states[v], left);
      });
    } else {
      const State other =
          fold_shifted<1, kOddTaps, 1>(source, edge, source_at, 0, odd, step, code_step)[0];
      sink.store(result_at,
                 move_lanes([](auto a, auto b) { return zip<0>(a, b); }, states[0], other), left);
      if (left <= kCount) return;
      sink.store(result_at + kCount,
                 move_lanes([](auto a, auto b) { return zip<1>(a, b); }, states[0], other),
                 left - kCount);
    }
  };
  // Each tap of a line waits for the last, so a loop over any number of taps takes several lines.
  constexpr bool kLoops = kTaps == kAnyTaps && kOddTaps == 0 && !kIsRareJob<State>;
  constexpr int kLines = kLoops ? tuning::lines_along(kHasSecond<State> || kStride > 1) : 1;
  const auto for_each_line = [&](int64_t i, auto visit) FASTPOOL_INLINE_LAMBDA {
    int64_t source_at = lines.source.at + kStride * i;
    int64_t result_at = lines.result.at + kPhases * i;
    int64_t left = lines.count;
    const auto take = [&]<int kVectors>() FASTPOOL_INLINE_LAMBDA {
      for (; left >= kVectors; left -= kVectors) {
        visit.template operator()<kVectors>(source_at, result_at);
        source_at += kVectors * lines.source.pitch;
        result_at += kVectors * lines.result.pitch;
      }
    };
    take.template operator()<kLines>();
    if constexpr (kLines > 1) take.template operator()<1>();
  };

  // Each edge goes down all the lines, the last first: what it stores past a row is then
  // overwritten.
  const std::byte* entry = shifts.edges.data() + shifts.edges.size();
  for (int64_t vector = shifts.vectors - 1; vector >= 0; --vector) {
    if (vector == shifts.inside_end - 1) vector = shifts.inside_begin - 1;
    if (vector < 0) break;
    entry -= (even.taps + odd.taps + kPhases) * kVectorBytes;
    const int64_t i = vector * kCount;
    const auto origins = origins_at(i);
    for_each_line(i,
                  [&]<int kVectors>(int64_t source_at, int64_t result_at) FASTPOOL_INLINE_LAMBDA {
                    pool.template operator()<kVectors>(EdgeReader<State, true>{entry}, source_at,
                                                       result_at, results - kPhases * i, origins);
                  });
  }

  const int64_t begin = shifts.inside_begin * kCount;
  const int64_t inside = shifts.inside_end * kCount - begin;
  if (inside == 0) return;
  const auto origin_step = adds_origin & L::code(kStride * kCount);
  for_each_line(
      begin, [&]<int kVectors>(int64_t source_at, int64_t result_at) FASTPOOL_INLINE_LAMBDA {
        auto origins = origins_at(begin);
        for (int64_t i = 0; i < inside; i += kCount, origins = L::add_codes(origins, origin_step)) {
          pool.template operator()<kVectors>(EdgeReader<State, false>{}, source_at + kStride * i,
                                             result_at + kPhases * i, kPhases * kCount, origins);
        }
      });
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
    if (table.shifts.source_stride == 4) return run.template operator()<4, 4>();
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
