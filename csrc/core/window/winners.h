// Reading and writing one recorded winner. What is read may be anything that a caller passed.
#pragma once

#include <cstdint>

#include "core/api.h"
#include "core/base/unsupported.h"
#include "core/window/taps.h"

namespace fastpool {

constexpr int kNoWinner = -1;

// Calls `function.template operator()<Winner>()` with the type of a recorded winner.
template <class Function>
void for_winner_type(Winners format, Function function) {
  if (format == Winners::kOffset8) return function.template operator()<uint8_t>();
  if (format == Winners::kIndex32) return function.template operator()<int32_t>();
  if (format == Winners::kIndex64) return function.template operator()<int64_t>();
  throw_unsupported("winners that were not recorded");
}

inline size_t size_of(Winners format) {
  size_t bytes = 0;
  if (format == Winners::kNone) return bytes;
  for_winner_type(format, [&]<class Winner>() { bytes = sizeof(Winner); });
  return bytes;
}

FASTPOOL_INLINE int64_t load_winner(Winners format, const void* winners, int64_t at) {
  if (format == Winners::kOffset8) return static_cast<const uint8_t*>(winners)[at];
  if (format == Winners::kIndex32) return static_cast<const int32_t*>(winners)[at];
  return static_cast<const int64_t*>(winners)[at];
}

FASTPOOL_INLINE void store_winner(Winners format, void* winners, int64_t at, int64_t code) {
  if (format == Winners::kOffset8) static_cast<uint8_t*>(winners)[at] = static_cast<uint8_t>(code);
  if (format == Winners::kIndex32) static_cast<int32_t*>(winners)[at] = static_cast<int32_t>(code);
  if (format == Winners::kIndex64) static_cast<int64_t*>(winners)[at] = code;
}

// The place in the input plane that `code` names for the window at `place`, or kNoWinner.
FASTPOOL_INLINE int64_t winner_index(const PerAxis<Axis<int64_t>>& axes,
                                     const PerAxis<int64_t>& place, int64_t code) {
  if (axes[kWidth].codes_are_indices) {
    const int64_t plane = axes[kDepth].input * axes[kHeight].input * axes[kWidth].input;
    return code >= 0 && code < plane ? code : kNoWinner;
  }
  int64_t index = 0;
  auto offset = static_cast<uint32_t>(code);
  FASTPOOL_UNROLL
  for (int a = 0; a < kAxes; ++a) {
    const auto weight = static_cast<uint32_t>(axes[a].weight);
    const int64_t tap = offset / weight;
    const int64_t i = axes[a].start(place[a]) + tap * axes[a].dilation;
    if (tap >= axes[a].kernel || i < 0 || i >= axes[a].input) return kNoWinner;
    index = index * axes[a].input + i;
    offset %= weight;
  }
  return index;
}

// Copies the source element that won the result element `at`, or zero.
template <class Bits>
FASTPOOL_INLINE void gather_winner(const Problem& problem, const PerAxis<Axis<int64_t>>& axes,
                                   int64_t plane, const PerAxis<int64_t>& place, int64_t channel,
                                   int64_t at) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const int64_t index =
      winner_index(axes, place, load_winner(problem.winner_format, problem.winners, at));
  const int64_t from = (plane * geometry.input_plane() + index) * geometry.inner + channel;
  static_cast<Bits*>(problem.result)[at] =
      index == kNoWinner ? Bits{0} : static_cast<const Bits*>(problem.source)[from];
}

template <class Bits>
FASTPOOL_INLINE void gather_winner(const Problem& problem, const Places<int64_t>& places,
                                   int64_t at) {
  int64_t plane = at / problem.geometry.inner;
  const int64_t channel = at - plane * problem.geometry.inner;
  const PerAxis<int64_t> place = places.peel(plane);
  gather_winner<Bits>(problem, problem.geometry.axes_in(plane), plane, place, channel, at);
}

}  // namespace fastpool
