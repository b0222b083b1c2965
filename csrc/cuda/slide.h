// Large overlapping windows, one axis at a time. At stride 1, a thread's neighbouring windows
// share their middle. Nothing is ever subtracted, so an infinity or a NaN stays in its own windows.
#pragma once

#include "cuda/general.h"
#include "cuda/pack.h"

namespace fastpool::cuda {

template <class Source, class Sink>
struct Slide {
  using Index = int32_t;
  using State = typename Sink::State;
  static constexpr int kResults = tuning::slide_results(State::kElements > 1);

  Source source;
  Sink sink;
  Index sources, results, inner, kernel;
  Index lead;  // how far a window starts before its result
  Index weight;
  bool codes_are_indices;
  Divider<Index> packs, bands;

  FASTPOOL_INLINE void operator()(Index thread) const {
    const Index channel = packs.peel(thread) * State::kElements;
    const Index first_result = bands.peel(thread) * kResults;
    const Index start = first_result - lead;
    const Index line_at = thread * sources * inner + channel;
    const auto load = [&](Index tap) {
      // Past an end, an extreme takes the end's element again, which is in the same windows.
      const Index place = std::min(std::max(start + tap, 0), sources - 1);
      const bool counts = State::kIsExtreme || place == start + tap;
      const State state = source.load(line_at + place * inner);
      return counts ? State::from(state, place * weight) : State::none();
    };

    // Window j is taps [j, kResults - 1), the shared middle, and the j taps after that.
    State rest = load(kResults - 1);
    FASTPOOL_UNROLL_FOUR_TIMES
    for (Index tap = kResults; tap < kernel; ++tap) rest.take(load(tap), 0);
    State windows[kResults];
    FASTPOOL_UNROLL
    for (int j = kResults - 2; j >= 0; --j) {
      windows[j] = load(j);
      if (j < kResults - 2) windows[j].take(windows[j + 1], 0);
    }
    FASTPOOL_UNROLL
    for (int j = 0; j < kResults - 1; ++j) {
      windows[j].take(rest, 0);
      rest.take(load(kernel + j), 0);
    }
    windows[kResults - 1] = rest;

    FASTPOOL_UNROLL
    for (int j = 0; j < kResults; ++j) {
      if (first_result + j < results) {
        sink.store((thread * results + first_result + j) * inner + channel,
                   State::from(windows[j], codes_are_indices ? 0 : -(start + j) * weight));
      }
    }
  }
};

template <class State>
bool slides(const AxisShape<int64_t>& axis) {
  return State::kMerges && axis.is_undilated() && axis.stride == 1 && axis.output > 1 &&
         axis.kernel >= tuning::slide_results(State::kElements > 1) &&
         axis.kernel <= 2 * axis.input;
}

template <Direction kTo, class Source, class Sink>
void run_line(const Geometry<int64_t>& line, const Source& source, const Sink& sink,
              Device& device) {
  using State = typename Sink::State;
  const Axis<int32_t> axis(line.axes[kWidth]);
  if constexpr (State::kMerges) {
    if (slides<State>(line.axes[kWidth])) {
      using Kernel = Slide<Source, Sink>;
      const auto inner = static_cast<int32_t>(line.inner);
      const int32_t packs = inner / State::kElements;
      const int32_t bands = ceil_div(axis.results(kTo), Kernel::kResults);
      const int32_t lead = kTo == Direction::kForward ? axis.before : axis.kernel - 1 - axis.before;
      return launch(
          Kernel{source, sink, axis.sources(kTo), axis.results(kTo), inner, axis.kernel, lead,
                 axis.weight, axis.codes_are_indices, Divider(packs), Divider(bands)},
          line.outer * bands * packs, device);
    }
  }
  general<kTo, int32_t>(line, source, sink, device);
}

// Takes one pass for each axis if that loads less than whole windows would.
template <Direction kTo, class Source, class Sink>
bool try_passes(const Geometry<int64_t>& geometry, const Source& source, const Sink& sink,
                Device& device) {
  using State = typename Sink::State;
  if (geometry.any_axis(
          [](const auto& a) { return !a.is_regular() || a.may_have_empty_windows(); })) {
    return false;
  }
  struct Pass {
    Geometry<int64_t> line;
    int64_t results;
  };
  std::array<Pass, kAxes> passes;
  int count = 0;
  double loads = 0;
  PerAxis<int64_t> size;
  for (int a = 0; a < kAxes; ++a) size[a] = geometry.axes[a].sources(kTo);
  for (int i = 0; i < kAxes; ++i) {
    // Winners are found from the width out, and followed from the depth in.
    const int a = kTo == Direction::kForward ? kWidth - i : i;
    const Axis<int64_t>& axis = geometry.axes[a];
    if (axis.is_unit() || (axis.is_identity() && !axis.codes_are_indices)) continue;
    int64_t outer = geometry.outer;
    int64_t inner = geometry.inner;
    for (int b = 0; b < kAxes; ++b) (b < a ? outer : inner) *= b == a ? 1 : size[b];
    size[a] = axis.results(kTo);
    const int64_t results = outer * size[a] * inner;
    if (results > kNarrowLimit) return false;
    const int64_t shared = slides<State>(axis) ? tuning::slide_results(State::kElements > 1) : 1;
    const int64_t each = typical_taps(axis, kTo) / shared + (count > 0 ? tuning::kLoadsPerPass : 1);
    loads += static_cast<double>(results) * static_cast<double>(each);
    passes[count++] = {line_geometry(outer, axis, inner), results};
  }
  if (count == 0 || loads >= static_cast<double>(geometry.result_count(kTo)) *
                                 static_cast<double>(typical_taps(geometry, kTo))) {
    return false;
  }

  if (count == 1) {
    run_line<kTo>(passes[0].line, source, sink, device);
    return true;
  }
  auto scratch = Scratch<State>::allocate(passes[0].results, device);
  run_line<kTo>(passes[0].line, source, scratch, device);
  if (count == kAxes) {
    const auto next = Scratch<State>::allocate(passes[1].results, device);
    run_line<kTo>(passes[1].line, std::exchange(scratch, next), next, device);
  }
  run_line<kTo>(passes[count - 1].line, scratch, sink, device);
  return true;
}

}  // namespace fastpool::cuda
