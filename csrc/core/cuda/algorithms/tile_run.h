// One thread's run of neighbouring results along one axis of a tile.
//
// `load(place, real)` gives the source at a place on the axis, or nothing unless `real`. A run
// that slides also puts the results that overhang it.
#pragma once

#include "core/cuda/algorithms/edges.h"
#include "core/cuda/device/narrow.h"
#include "core/cuda/device/running.h"
#include "core/cuda/tuning.h"

namespace fastpool::cuda {

// How many neighbours share the middle of their windows, which must be at least as long.
inline int sliding_results(const AxisShape<int64_t>& axis, int64_t room = tuning::kRun) {
  // Its codes count from the start of the padding, and must still fit 32 bits.
  const bool slides = axis.is_undilated() && axis.stride == 1 &&
                      axis.kernel + tuning::kRun <= kNarrowLimit / axis.weight;
  const int64_t most = slides ? std::min(axis.kernel, room) : 1;
  return most >= tuning::kRun ? tuning::kRun : most >= tuning::kRun / 2 ? tuning::kRun / 2 : 1;
}

// Sums or extremes. Winners need `kInScanOrder` to be taken without comparing their codes.
template <Direction kTo, bool kInScanOrder, bool kLong, class State, class Load, class Put>
struct FoldedRun {
  const Axis<int32_t>& axis;
  Span<int32_t> results;
  Span<int32_t> sources;  // all that may be loaded
  Load load;
  Put put;

  FASTPOOL_INLINE void fold(int sliding) const {
    const int32_t end = results.first + results.count;
    if (kInScanOrder && axis.is_identity()) return pass_on();
    if (sliding == tuning::kRun) return slide<tuning::kRun>(results.first);
    FASTPOOL_KEEP_LOOP
    for (int32_t first = results.first; first < end; first += sliding) {
      sliding == 1 ? walk(first) : slide<tuning::kRun / 2>(first);
    }
  }

 private:
  // Tiles are chosen whatever the batch, so a short sum is free to fuse its terms.
  using Total = Running<State, kLong, /*kRounds=*/kLong>;

  template <class Accumulator>
  static FASTPOOL_INLINE void append(Accumulator& state, const State& next) {
    kInScanOrder ? state.take(next, 0) : state.merge(next);
  }

  // Such as the lines of a 1d pool, whose loads can all be in flight at once.
  FASTPOOL_INLINE void pass_on() const {
    State states[tuning::kRun];
    FASTPOOL_UNROLL
    for (int j = 0; j < tuning::kRun; ++j) states[j] = load(results.first + j, j < results.count);
    FASTPOOL_UNROLL
    for (int j = 0; j < tuning::kRun; ++j) {
      const int32_t place = results.first + j;
      if (j < results.count)
        put(place, State::from(states[j], axis.codes_are_indices ? place * axis.weight : 0));
    }
  }

  FASTPOOL_INLINE void walk(int32_t result) const {
    const Span<int32_t> span = axis.span(kTo, result);
    const int32_t code = axis.code(kTo, result, span.first);
    Total state(State::from(load(span.first, span.count > 0), code));
    FASTPOOL_UNROLL_TWICE
    for (int32_t tap = 1; tap < span.count; ++tap) {
      append(state, State::from(load(span.first + tap * axis.step(kTo), true),
                                code + tap * code_step(axis)));
    }
    put(result, state.total());
  }

  // Nothing is ever subtracted, so an infinity or a NaN stays in its own windows.
  template <int kResults>
  FASTPOOL_INLINE void slide(int32_t first) const {
    const int32_t start =
        first - (kTo == Direction::kForward ? axis.before : axis.kernel - 1 - axis.before);
    const auto coded = [&](Tapped tap) {
      return State::from(load(tap.place, tap.counts), (tap.place - start) * axis.weight);
    };
    const auto at = [&](int32_t tap) { return coded(tapped<State>(start + tap, sources)); };

    // Window j is taps [j, kResults - 1), the shared middle, and the j taps after that.
    State windows[kResults];
    State tails[kResults - 1];
    FASTPOOL_UNROLL
    for (int j = 0; j < kResults; ++j) windows[j] = at(j);
    FASTPOOL_UNROLL
    for (int j = 0; j < kResults - 1; ++j) tails[j] = at(axis.kernel + j);
    State& rest = windows[kResults - 1];
    Total middle(rest);
    const int32_t middle_end = std::min(start + axis.kernel, sources.first + sources.count);
    FASTPOOL_UNROLL_FOUR_TIMES
    for (int32_t place = std::max(start + kResults, sources.first); place < middle_end; ++place) {
      append(middle, coded({place, true}));
    }
    rest = middle.total();
    FASTPOOL_UNROLL
    for (int j = kResults - 3; j >= 0; --j) append(windows[j], windows[j + 1]);
    FASTPOOL_UNROLL
    for (int j = 0; j < kResults - 1; ++j) {
      append(windows[j], rest);
      append(rest, tails[j]);
    }
    FASTPOOL_UNROLL
    for (int j = 0; j < kResults; ++j) {
      const int32_t origin = (axis.codes_are_indices ? start : -j) * axis.weight;
      put(first + j, State::from(windows[j], origin));
    }
  }
};

template <Direction kTo, bool kInScanOrder, bool kLong, class State, class Load, class Put>
FASTPOOL_INLINE void fold_run(const Axis<int32_t>& axis, int sliding, Span<int32_t> results,
                              Span<int32_t> sources, Load load, Put put) {
  FoldedRun<kTo, kInScanOrder, kLong, State, Load, Put>{axis, results, sources, load, put}.fold(
      sliding);
}

// Adds each gradient to the result that its code names, `slot(result)`, if that is in the run. So a
// window costs one step, and not one for each tap. Only `codes` are for this slice.
template <class Load, class Slot>
FASTPOOL_INLINE void route_run(const Axis<int32_t>& axis, const Divider<int32_t>& by_weight,
                               Span<int32_t> results, Span<int32_t> codes, Load load, Slot slot) {
  constexpr int kBatch = tuning::kRoutedBatch;
  const Span<int32_t> windows = axis.reach(Direction::kBackward, results);
  const int32_t end = windows.first + windows.count;
  FASTPOOL_KEEP_LOOP
  for (int32_t first = windows.first; first < end; first += kBatch) {
    decltype(load(0, true)) gradients[kBatch];
    FASTPOOL_UNROLL
    for (int i = 0; i < kBatch; ++i) gradients[i] = load(first + i, first + i < end);
    FASTPOOL_UNROLL
    for (int i = 0; i < kBatch; ++i) {
      const auto& gradient = gradients[i].parts[0];
      // A caller may pass any code. Selections are cheaper here than branches.
      const auto code = static_cast<int32_t>(static_cast<uint32_t>(gradient.code) - codes.first);
      const bool counts = (first + i < end) & is_inside(code, codes.count);
      int32_t tap = counts ? code : 0;
      const int32_t rest = by_weight.peel(tap);
      const int32_t start = axis.start(std::min(first + i, end - 1));
      const int32_t place = axis.codes_are_indices ? tap : start + tap * axis.dilation;
      const bool is_mine = counts & is_inside(place - results.first, results.count);
      auto& total = slot(is_mine ? place : results.first).parts[0];
      const auto old = total;
      total = {is_mine ? old.value + gradient.value : old.value, is_mine ? rest : old.code};
    }
  }
}

}  // namespace fastpool::cuda
