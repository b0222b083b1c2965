// Unpooling. A thread owns whole channels of a plane, so it sees every use of an index in order.
#include "core/cpu/unpool/anywhere.h"

#include <atomic>
#include <vector>

#include "core/base/element.h"
#include "core/cpu/runtime/threads.h"
#include "core/cpu/tuning.h"

namespace fastpool::cpu {
namespace {

bool is_below(int64_t index, int64_t end) {
  return static_cast<uint64_t>(index) < static_cast<uint64_t>(end);
}

// One plane. With `kPlanar` it has one channel, which the compiler should know.
template <class Bits, bool kPlanar>
struct Plane {
  int64_t channels, pooled, unpooled;
  const int64_t* indices;
  const Bits* source;
  Bits* result;

  Plane(const Unpooling& problem, int64_t plane)
      : channels(problem.inner), pooled(problem.pooled), unpooled(problem.unpooled) {
    const bool forward = problem.direction == Direction::kForward;
    indices = problem.indices + plane * pooled * channels;
    source =
        static_cast<const Bits*>(problem.source) + plane * (forward ? pooled : unpooled) * channels;
    result = static_cast<Bits*>(problem.result) + plane * (forward ? unpooled : pooled) * channels;
  }

  int64_t inner() const { return kPlanar ? 1 : channels; }
};

// The first `zeroed` pixels are zero already. It zeroes the rest only just ahead of the indices, so
// that the result passes through the cache once.
template <class Bits, bool kPlanar>
const int64_t* place_values(const Plane<Bits, kPlanar> plane, int64_t zeroed) {
  const int64_t inner = plane.inner();
  const auto zero_up_to = [&](int64_t pixel) {
    std::memset(plane.result + zeroed * inner, 0, (pixel - zeroed) * inner * sizeof(Bits));
    zeroed = pixel;
  };
  for (int64_t pixel = 0; pixel < plane.pooled; ++pixel) {
    for (int64_t c = 0; c < inner; ++c) {
      const int64_t at = pixel * inner + c;
      const int64_t index = plane.indices[at];
      if (!is_below(index, zeroed)) {
        if (!is_below(index, plane.unpooled)) return plane.indices + at;
        zero_up_to(std::min(index + ceil_div(tuning::kUnpoolZerosAhead, inner), plane.unpooled));
      }
      plane.result[index * inner + c] = plane.source[at];
    }
  }
  if (zeroed < plane.unpooled) zero_up_to(plane.unpooled);
  return nullptr;
}

// Of the values with one index, only the last was kept. `marks` holds no `mark` at the start.
template <class Bits, bool kPlanar>
const int64_t* take_gradients(const Plane<Bits, kPlanar> plane, Span<int64_t> channels,
                              uint8_t* marks, uint8_t mark) {
  const int64_t count = kPlanar ? 1 : channels.count;
  for (int64_t pixel = plane.pooled - 1; pixel >= 0; --pixel) {
    for (int64_t i = count - 1; i >= 0; --i) {
      const int64_t c = channels.first + i;
      const int64_t at = pixel * plane.inner() + c;
      const int64_t index = plane.indices[at];
      if (!is_below(index, plane.unpooled)) return plane.indices + at;
      const bool taken = std::exchange(marks[index * count + i], mark) == mark;
      plane.result[at] = taken ? Bits{0} : plane.source[index * plane.inner() + c];
    }
  }
  return nullptr;
}

template <class Bits, bool kPlanar>
const int64_t* unpool_as(const Unpooling& problem) {
  // Where planes are too few, a backward cuts them into channels.
  const bool forward = problem.direction == Direction::kForward;
  const int64_t whole = problem.inner;
  const int64_t most = forward ? 1 : ceil_div(whole, tuning::kUnpoolChannels);
  const int64_t in_part =
      ceil_div(whole, std::min(ceil_div<int64_t>(threads().count(), problem.outer), most));
  const int64_t parts = ceil_div(whole, in_part);
  const int64_t grain = ceil_div(tuning::kThreadElements * parts,
                                 (problem.pooled + problem.unpooled) * problem.inner);

  std::atomic<const int64_t*> refused = nullptr;
  parallel_for(0, problem.outer * parts, grain, [&](int64_t begin, int64_t end) {
    // Each plane has a mark of its own, so the marks are cleared only when those run out.
    constexpr int64_t kMarks = 255;
    std::vector<uint8_t> marks;
    // Small planes are zeroed many at a time.
    const int64_t size = problem.unpooled * problem.inner;
    const int64_t together = forward ? tuning::kUnpoolZerosAhead / size : 0;
    const Divider<int64_t> by_parts(parts);
    for (int64_t i = begin, zeroed = begin; i < end; ++i) {
      int64_t number = i;
      const int64_t first = by_parts.peel(number) * in_part;
      const int64_t count = std::min(in_part, whole - first);
      const Plane<Bits, kPlanar> plane(problem, number);
      if (together > 0 && i == zeroed) {
        zeroed = std::min(i + together, end);
        std::memset(plane.result, 0, (zeroed - i) * size * sizeof(Bits));
      }
      const auto mark = static_cast<uint8_t>((i - begin) % kMarks + 1);
      if (!forward && mark == 1) marks.assign(problem.unpooled * in_part, 0);
      const int64_t* const index = forward
                                       ? place_values(plane, together > 0 ? problem.unpooled : 0)
                                       : take_gradients(plane, {first, count}, marks.data(), mark);
      if (index != nullptr) refused = index;
    }
  });
  return refused;
}

}  // namespace

const int64_t* unpool_anywhere(const Unpooling& problem) {
  const int64_t* refused = nullptr;
  for_signed_size(size_of(problem.dtype), [&]<class Bits>() {
    refused = problem.inner == 1 ? unpool_as<Bits, true>(problem) : unpool_as<Bits, false>(problem);
  });
  return refused;
}

}  // namespace fastpool::cpu
