#include "cpu/scalar.h"

#include <ATen/Parallel.h>

#include <atomic>
#include <vector>

#include "cpu/tuning.h"
#include "window/element.h"
#include "window/reducers.h"
#include "window/scalar_lanes.h"
#include "window/taps.h"
#include "window/winners.h"

namespace fastpool::cpu {
namespace {

// Calls `function(axes, plane, place, at)` for every pixel of the output.
template <class Function>
void for_each_output(const Geometry<int64_t>& geometry, Function function) {
  const int64_t pixels = geometry.outer * geometry.output_plane();
  const int64_t grain =
      ceil_div(tuning::kThreadElements,
               geometry.inner * ceil_div(geometry.input_plane(), geometry.output_plane()));
  at::parallel_for(0, pixels, grain, [&](int64_t begin, int64_t end) {
    const Places<int64_t> places(geometry, Direction::kForward);
    for (int64_t pixel = begin; pixel < end; ++pixel) {
      int64_t plane = pixel;
      const PerAxis<int64_t> place = places.peel(plane);
      function(geometry.axes_in(plane), plane, place, pixel * geometry.inner);
    }
  });
}

template <class Bits>
const int64_t* unpool_channels(const Unpooling& problem, int64_t plane, Span<int64_t> channels,
                               std::vector<uint8_t>& taken) {
  const int64_t inner = problem.inner;
  const int64_t pooled_at = plane * problem.pooled * inner + channels.first;
  const int64_t unpooled_at = plane * problem.unpooled * inner + channels.first;
  const int64_t* const indices = problem.indices + pooled_at;
  const auto size = static_cast<uint64_t>(problem.unpooled);

  // Calls `move(pooled, unpooled, mark)` for each element, from pixel `first` on in steps of
  // `step`.
  const auto visit = [&](int64_t first, int64_t step, auto move) -> const int64_t* {
    const auto visit_with = [&](int64_t pitch, int64_t count)
                                FASTPOOL_INLINE_LAMBDA -> const int64_t* {
      for (int64_t i = 0, pixel = first; i < problem.pooled; ++i, pixel += step) {
        for (int64_t c = 0; c < count; ++c) {
          const int64_t at = pixel * pitch + c;
          if (static_cast<uint64_t>(indices[at]) >= size) return indices + at;
          move(at, indices[at] * pitch + c, indices[at] * count + c);
        }
      }
      return nullptr;
    };
    return inner == 1 ? visit_with(1, 1) : visit_with(inner, channels.count);
  };

  if (problem.direction == Direction::kForward) {
    const Bits* const source = static_cast<const Bits*>(problem.source) + pooled_at;
    Bits* const result = static_cast<Bits*>(problem.result) + unpooled_at;
    if (channels.count == inner) std::fill_n(result, problem.unpooled * inner, 0);
    return visit(0, 1,
                 [=](int64_t from, int64_t to, int64_t /*mark*/) { result[to] = source[from]; });
  }
  // Of the values with one index, only the last was kept.
  const Bits* const source = static_cast<const Bits*>(problem.source) + unpooled_at;
  Bits* const result = static_cast<Bits*>(problem.result) + pooled_at;
  taken.assign(problem.unpooled * channels.count, 0);
  return visit(problem.pooled - 1, -1,
               [=, marks = taken.data()](int64_t to, int64_t from, int64_t mark) {
                 const Bits gradient = source[from];
                 result[to] = std::exchange(marks[mark], 1) == 0 ? gradient : Bits{0};
               });
}

}  // namespace

void scalar_argmax(const Problem& problem) {
  const Geometry<int64_t>& geometry = problem.geometry;
  for_any_type(problem.dtype, [&]<class T>() {
    using State = ArgMax<ScalarLanes<Wide<T>, int64_t>>;
    const Mirror mirror = Mirror::of<Wide<T>>(problem);
    for_each_output(geometry, [&](const auto& axes, int64_t plane, const auto& place, int64_t at) {
      const auto spans = spans_of(Direction::kForward, axes, place);
      for (int64_t c = 0; c < geometry.inner; ++c) {
        const T* const source = static_cast<const T*>(problem.source) +
                                plane * geometry.input_plane() * geometry.inner + c;
        State best{lowest_element<T>(), kNoWinner};
        for_each_tap(Direction::kForward, axes, place, spans, [&](int64_t pixel, int64_t code) {
          const State next{mirror.decode(static_cast<Wide<T>>(source[pixel * geometry.inner])),
                           code};
          if (best.code == kNoWinner) best = next;
          best.take(next, Tap<int64_t>{0});
        });
        static_cast<T*>(problem.result)[at + c] = static_cast<T>(mirror.encode(best.value));
        store_winner(problem.winner_format, problem.winners, at + c, best.code);
      }
    });
  });
}

void gather(const Problem& problem, Device& /*device*/) {
  const Geometry<int64_t>& geometry = problem.geometry;
  for_signed_size(size_of(problem.dtype), [&]<class Bits>() {
    for_each_output(geometry, [&](const auto& axes, int64_t plane, const auto& place, int64_t at) {
      for (int64_t c = 0; c < geometry.inner; ++c) {
        gather_winner<Bits>(problem, axes, plane, place, c, at + c);
      }
    });
  });
}

const int64_t* unpool(const Unpooling& problem, Device& /*device*/) {
  // Channels are shared out only where there are too few planes.
  const int64_t wanted_groups = ceil_div<int64_t>(at::get_num_threads(), problem.outer);
  const int64_t channels =
      ceil_div(ceil_div(problem.inner, wanted_groups), tuning::kUnpoolChannels) *
      tuning::kUnpoolChannels;
  const int64_t groups = ceil_div(problem.inner, channels);
  const int64_t elements = (problem.pooled + problem.unpooled) * problem.inner / groups;
  if (groups > 1 && problem.direction == Direction::kForward) {
    // A group's own channels are too scattered to be zeroed quickly.
    const auto bytes = static_cast<int64_t>(problem.outer * problem.unpooled * problem.inner *
                                            problem.element_bytes);
    at::parallel_for(0, bytes, tuning::kThreadElements, [&](int64_t begin, int64_t end) {
      std::memset(static_cast<char*>(problem.result) + begin, 0, end - begin);
    });
  }
  std::atomic<const int64_t*> refused = nullptr;
  at::parallel_for(
      0, problem.outer * groups, ceil_div(tuning::kThreadElements, elements),
      [&](int64_t begin, int64_t end) {
        std::vector<uint8_t> taken;
        for_signed_size(problem.element_bytes, [&]<class Bits>() {
          for (int64_t i = begin; i < end; ++i) {
            const int64_t first = i % groups * channels;
            const Span<int64_t> group{first, std::min(channels, problem.inner - first)};
            if (const int64_t* index = unpool_channels<Bits>(problem, i / groups, group, taken)) {
              refused = index;
            }
          }
        });
      });
  return refused;
}

}  // namespace fastpool::cpu
