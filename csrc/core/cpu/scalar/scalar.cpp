#include "core/cpu/scalar/scalar.h"

#include <vector>

#include "core/base/element.h"
#include "core/cpu/relayout/dense_source.h"
#include "core/cpu/runtime/threads.h"
#include "core/cpu/tuning.h"
#include "core/reducers/argmax.h"
#include "core/reducers/reducer.h"
#include "core/reducers/scalar_lanes.h"
#include "core/window/taps.h"
#include "core/window/winners.h"

namespace fastpool::cpu {
namespace {

// Calls `function(axes, plane, place, at)` for every pixel of the output.
template <class Function>
void for_each_output(const Geometry<int64_t>& geometry, Function function) {
  const int64_t pixels = geometry.outer * geometry.output_plane();
  const int64_t grain =
      ceil_div(tuning::kThreadElements,
               geometry.inner * ceil_div(geometry.input_plane(), geometry.output_plane()));
  parallel_for(0, pixels, grain, [&](int64_t begin, int64_t end) {
    const Places<int64_t> places(geometry, Direction::kForward);
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      int64_t plane = pixel;
      const PerAxis<int64_t> place = places.peel(plane);
      function(geometry.axes_in(plane), plane, place, pixel * geometry.inner);
    }
  });
}

// Calls `visit(offset, code)` in scan order, with the offset of each tap in its plane.
template <class Visit>
void for_each_tap(const PerAxis<Axis<int64_t>>& axes, const Strides& strides,
                  const PerAxis<int64_t>& place, const PerAxis<Span<int64_t>>& spans, Visit visit) {
  const auto along = [&](int a, int64_t line, int64_t code, auto next) {
    for (int64_t tap = 0; tap < spans[a].count; ++tap) {
      const int64_t i = spans[a].first + tap * axes[a].dilation;
      next(line + i * strides.axes[a], code + axes[a].code(place[a], i));
    }
  };
  along(kDepth, 0, 0, [&](int64_t slice, int64_t slice_code) {
    along(kHeight, slice, slice_code,
          [&](int64_t row, int64_t row_code) { along(kWidth, row, row_code, visit); });
  });
}

}  // namespace

void scalar_argmax(Problem problem) {
  DenseSource changed(problem);
  if (changes_source(problem)) {
    problem.source = changed.holding({0, problem.geometry.source_count(Direction::kForward)});
  }
  const Geometry<int64_t>& geometry = problem.geometry;
  const Strides strides = problem.source_strides();
  for_any_type(problem.dtype, [&]<class T>() {
    using State = ArgMax<ScalarLanes<Wide<T>, int64_t>>;
    const Mirror mirror = Mirror::of<Wide<T>>(problem);
    for_each_output(geometry, [&](const auto& axes, int64_t plane, const auto& place, int64_t at) {
      const auto spans = spans_of(Direction::kForward, axes, place);
      for (int64_t c = 0; c < geometry.inner; ++c) {
        const T* const source =
            static_cast<const T*>(problem.source) + strides.of_plane(plane) + c * strides.channel;
        State best{lowest_element<T>(), kNoWinner};
        for_each_tap(axes, strides, place, spans, [&](int64_t offset, int64_t code) {
          const State next{mirror.decode(static_cast<Wide<T>>(source[offset])), code};
          if (best.code == kNoWinner) best = next;
          best.take(next, Tap<int64_t>{0});
        });
        static_cast<T*>(problem.result)[at + c] = static_cast<T>(mirror.encode(best.value));
        store_winner(problem.winner_format, problem.winners, at + c, best.code);
      }
      report_written(problem, static_cast<T*>(problem.result) + at, geometry.inner);
    });
  });
}

void scalar_scatter(const Problem& problem) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const Places<int64_t> places(geometry, Direction::kForward);
  const auto [inner, inputs, outputs] =
      std::array{geometry.inner, geometry.input_plane(), geometry.output_plane()};
  const bool adds = problem.adds();
  for_floating_type(problem.dtype, [&]<class T>() {
    parallel_for(0, geometry.outer, 1, [&](int64_t begin, int64_t end) {
      DenseSource source(problem);
      std::vector<Wide<T>> sums;
      for (int64_t plane = begin; plane < end; ++plane) {
        const PerAxis<Axis<int64_t>> axes = geometry.axes_in(plane);
        const int64_t first = plane * outputs * inner;
        const auto* gradients =
            reinterpret_cast<const T*>(source.holding({first, outputs * inner}));
        T* const result = static_cast<T*>(problem.result) + plane * inputs * inner;
        for (int64_t c = 0; c < inner; ++c) {
          sums.assign(inputs, 0);
          for (int64_t window = 0, at = c; window < outputs; ++window, at += inner) {
            int64_t rest = window;
            const int64_t code = load_winner(problem.winner_format, problem.winners, first + at);
            const int64_t index = winner_index(axes, places.peel(rest), code);
            const Wide<T> gradient = gradients[at];
            if (index != kNoWinner) sums[index] = adds ? sums[index] + gradient : gradient;
          }
          for (int64_t i = 0; i < inputs; ++i) result[i * inner + c] = static_cast<T>(sums[i]);
        }
        report_written(problem, result, inputs * inner);
      }
    });
  });
}

void gather(const Problem& problem, Runtime& /*runtime*/) {
  const Geometry<int64_t>& geometry = problem.geometry;
  for_signed_size(size_of(problem.dtype), [&]<class Bits>() {
    for_each_output(geometry, [&](const auto& axes, int64_t plane, const auto& place, int64_t at) {
      for (int64_t c = 0; c < geometry.inner; ++c) {
        gather_winner<Bits>(problem, axes, plane, place, c, at + c);
      }
    });
  });
}

}  // namespace fastpool::cpu
