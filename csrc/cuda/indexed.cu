// The kernels that follow one index for each element.
#include "cuda/kernels.h"
#include "cuda/launch.h"
#include "window/element.h"
#include "window/taps.h"
#include "window/winners.h"

namespace fastpool::cuda {
namespace {

template <class Bits>
struct Gather {
  using Index = int64_t;
  Problem problem;
  Places<Index> places;

  FASTPOOL_INLINE void operator()(Index at) const {
    Index plane = at / problem.geometry.inner;
    const Index channel = at - plane * problem.geometry.inner;
    const PerAxis<Index> place = places.peel(plane);
    gather_winner<Bits>(problem, problem.geometry.axes_in(plane), plane, place, channel, at);
  }
};

// Several values may have one index. Each unpooled element is owned by the last of them, which an
// integer maximum finds whatever the order of the threads.
template <class I>
struct Owners {
  using Index = I;
  static constexpr Index kNobody = -1;
  Index* owners;
  const int64_t* indices;
  Divider<Index> channels, pooled;
  Index unpooled;
  const int64_t** refused;

  // Where the pooled element `at` goes, if anywhere.
  FASTPOOL_INLINE Index target(Index at) const {
    const int64_t index = indices[at];
    if (index < 0 || index >= unpooled) {
      refuse_index(indices + at, refused);
      return kNobody;
    }
    const Index channel = channels.peel(at);
    return (pooled.floor(at) * unpooled + static_cast<Index>(index)) * channels.divisor() + channel;
  }
};

template <class Index>
struct ClearOwners : Owners<Index> {
  FASTPOOL_INLINE void operator()(Index at) const { this->owners[at] = this->kNobody; }
};

template <class Index>
struct Claim : Owners<Index> {
  FASTPOOL_INLINE void operator()(Index at) const {
    const Index target = this->target(at);
    if (target != this->kNobody) raise_to(this->owners + target, at);
  }
};

template <class Index, class Bits, Direction kTo>
struct MoveOwned : Owners<Index> {
  const Bits* source;
  Bits* result;

  FASTPOOL_INLINE void operator()(Index at) const {
    Index from = kTo == Direction::kForward ? this->owners[at] : this->target(at);
    if (kTo == Direction::kBackward && from != this->kNobody && this->owners[from] != at) {
      from = this->kNobody;
    }
    result[at] = from == this->kNobody ? Bits{0} : source[from];
  }
};

template <class Index>
const int64_t* unpool_with(const Unpooling& problem, Device& device) {
  const int64_t pooled = problem.outer * problem.pooled * problem.inner;
  const int64_t unpooled = problem.outer * problem.unpooled * problem.inner;
  const int64_t* refused = nullptr;
  const Owners<Index> owners{static_cast<Index*>(device.allocate(unpooled * sizeof(Index))),
                             problem.indices,
                             Divider(static_cast<Index>(problem.inner)),
                             Divider(static_cast<Index>(problem.pooled)),
                             static_cast<Index>(problem.unpooled),
                             &refused};
  launch(ClearOwners<Index>{owners}, unpooled, device);
  launch(Claim<Index>{owners}, pooled, device);
  for_signed_size(problem.element_bytes, [&]<class Bits>() {
    const auto* const source = static_cast<const Bits*>(problem.source);
    auto* const result = static_cast<Bits*>(problem.result);
    if (problem.direction == Direction::kForward) {
      launch(MoveOwned<Index, Bits, Direction::kForward>{owners, source, result}, unpooled, device);
    } else {
      launch(MoveOwned<Index, Bits, Direction::kBackward>{owners, source, result}, pooled, device);
    }
  });
  return refused;
}

}  // namespace

void gather(const Problem& problem, Device& device) {
  for_signed_size(size_of(problem.dtype), [&]<class Bits>() {
    launch(Gather<Bits>{problem, Places<int64_t>(problem.geometry, Direction::kForward)},
           problem.geometry.result_count(Direction::kForward), device);
  });
}

const int64_t* unpool_within(const Unpooling& problem, Device& device, int64_t narrow_limit) {
  const int64_t most = problem.outer * std::max(problem.pooled, problem.unpooled) * problem.inner;
  return most <= narrow_limit ? unpool_with<int32_t>(problem, device)
                              : unpool_with<int64_t>(problem, device);
}

}  // namespace fastpool::cuda
