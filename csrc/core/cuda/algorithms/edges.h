// How kernels with fixed taps meet the edge of a plane.
#pragma once

#include <cstdint>

#include "core/window/axis.h"

namespace fastpool::cuda {

FASTPOOL_INLINE bool is_inside(int32_t place, int32_t size) {
  return static_cast<uint32_t>(place) < static_cast<uint32_t>(size);
}

struct Tapped {
  int32_t place;
  bool counts;
};

// Past an end of `bounds`, an extreme takes the end's element again, which is in the same windows.
template <class State>
FASTPOOL_INLINE Tapped tapped(int32_t place, Span<int32_t> bounds) {
  if constexpr (State::kIsIdempotent) {
    return {std::max(std::min(place, bounds.first + bounds.count - 1), bounds.first), true};
  } else {
    return {place, is_inside(place - bounds.first, bounds.count)};
  }
}

}  // namespace fastpool::cuda
