// Unpooling. Indices usually come from windows that tile the plane, and then one pass does it all.
// That pass also notices any other indices, which three more passes then put right.
#include "core/base/element.h"
#include "core/choices.h"
#include "core/cuda/device/launch.h"
#include "core/cuda/kernels.h"
#include "core/window/taps.h"

namespace fastpool::cuda {
namespace {

template <class I, class Bits>
struct Tensors {
  using Index = I;
  const Bits* source;
  Bits* result;
  const int64_t* indices;
  bool forward;
  Divider<Index> channels;
  // Whether some index may lie outside its own cell.
  bool* strays;
};

template <class Index, class Bits>
struct SetStrays : Tensors<Index, Bits> {
  bool value;

  FASTPOOL_INLINE void operator()(Index /*thread*/) const { *this->strays = value; }
};

// The unpooled plane is cut into a cell for each pooled pixel; the last on an axis takes the rest.
template <class Index, class Bits>
struct MoveInCells : Tensors<Index, Bits> {
  Places<Index> places;
  PerAxis<Index> pooled, unpooled, cell;

  FASTPOOL_INLINE void operator()(Index at) const {
    const int64_t index = this->indices[at];
    const Bits value = this->forward ? this->source[at] : Bits{0};
    Index plane = at;
    const Index channel = this->channels.peel(plane);
    const PerAxis<Index> place = places.peel(plane);
    const auto for_each_in_cell = [&](int a, Index line, auto visit) {
      const Index end = place[a] + 1 == pooled[a] ? unpooled[a] : (place[a] + 1) * cell[a];
      FASTPOOL_KEEP_LOOP
      for (Index i = place[a] * cell[a]; i < end; ++i) visit(line * unpooled[a] + i);
    };
    const Index first_pixel = plane * unpooled[kDepth] * unpooled[kHeight] * unpooled[kWidth];
    Index target = -1;
    for_each_in_cell(kDepth, 0, [&](Index slice) {
      for_each_in_cell(kHeight, slice, [&](Index row) {
        for_each_in_cell(kWidth, row, [&](Index pixel) {
          const Index element = (first_pixel + pixel) * this->channels.divisor() + channel;
          if (pixel == index) target = element;
          if (this->forward) this->result[element] = pixel == index ? value : Bits{0};
        });
      });
    });
    if (target < 0) {
      *this->strays = true;
    } else if (!this->forward) {
      this->result[at] = this->source[target];
    }
  }
};

enum class Pass : uint8_t { kClear, kClaim, kMove };

// Several values may have one index. Each unpooled element is owned by the last of them, which an
// integer maximum finds whatever the order of the threads.
template <class Index, class Bits>
struct MoveByOwners : Tensors<Index, Bits> {
  static constexpr Index kNobody = -1;
  Index* owners;
  Divider<Index> pooled;
  Index unpooled;
  const int64_t** refused;
  Pass pass = Pass::kClear;
  Index count = 0;
  Index threads = 0;

  FASTPOOL_INLINE void operator()(Index thread) const {
    if (!*this->strays) return;
    for (Index at = thread; at < count; at += threads) {
      if (pass == Pass::kClear) {
        owners[at] = kNobody;
      } else if (pass == Pass::kMove) {
        const Index from = this->forward ? owners[at] : owned_target(at);
        this->result[at] = from == kNobody ? Bits{0} : this->source[from];
      } else if (const Index claimed = target(at); claimed != kNobody) {
        raise_to(owners + claimed, at);
      }
    }
  }

 private:
  // Where the pooled element `at` goes, if anywhere.
  FASTPOOL_INLINE Index target(Index at) const {
    const int64_t index = this->indices[at];
    if (index < 0 || index >= unpooled) {
      refuse_index(this->indices + at, refused);
      return kNobody;
    }
    const Index channel = this->channels.peel(at);
    return (pooled.floor(at) * unpooled + static_cast<Index>(index)) * this->channels.divisor() +
           channel;
  }

  FASTPOOL_INLINE Index owned_target(Index at) const {
    const Index element = target(at);
    return element != kNobody && owners[element] == at ? element : kNobody;
  }
};

template <class Index, class Bits>
void move_in_cells(const Unpooling& problem, const Tensors<Index, Bits>& tensors,
                   Runtime& runtime) {
  MoveInCells<Index, Bits> kernel{tensors, Places<Index>(problem.pooled_sizes)};
  int64_t largest_cell = 1;
  for (int a = 0; a < kAxes; ++a) {
    kernel.pooled[a] = static_cast<Index>(problem.pooled_sizes[a]);
    kernel.unpooled[a] = static_cast<Index>(problem.unpooled_sizes[a]);
    kernel.cell[a] = kernel.unpooled[a] / kernel.pooled[a];
    largest_cell *= kernel.cell[a] + kernel.unpooled[a] % kernel.pooled[a];
  }
  const bool has_cells =
      !is_forced(Choice::kAnywhere) &&
      takes(Choice::kCells, possible_and(largest_cell <= tuning::kMostCellElements));
  record_plan([&] { return std::string(name_of(has_cells ? Choice::kCells : Choice::kAnywhere)); });
  launch(SetStrays<Index, Bits>{tensors, !has_cells}, 1, runtime);
  if (has_cells) launch(kernel, problem.outer * problem.pooled * problem.inner, runtime);
}

template <class Index, class Bits>
const int64_t* unpool_with(const Unpooling& problem, Runtime& runtime) {
  const int64_t pooled = problem.outer * problem.pooled * problem.inner;
  const int64_t unpooled = problem.outer * problem.unpooled * problem.inner;
  auto* const owners = static_cast<Index*>(runtime.allocate((unpooled + 1) * sizeof(Index)));
  const Tensors<Index, Bits> tensors{static_cast<const Bits*>(problem.source),
                                     static_cast<Bits*>(problem.result),
                                     problem.indices,
                                     problem.direction == Direction::kForward,
                                     Divider(static_cast<Index>(problem.inner)),
                                     reinterpret_cast<bool*>(owners + unpooled)};
  move_in_cells(problem, tensors, runtime);

  const int64_t* refused = nullptr;
  MoveByOwners<Index, Bits> kernel{tensors, owners, Divider(static_cast<Index>(problem.pooled)),
                                   static_cast<Index>(problem.unpooled), &refused};
  const auto run = [&](Pass pass, int64_t count) {
    kernel.pass = pass;
    kernel.count = static_cast<Index>(count);
    kernel.threads = static_cast<Index>(std::min(count, tuning::kResidentThreads));
    launch(kernel, kernel.threads, runtime);
  };
  run(Pass::kClear, unpooled);
  run(Pass::kClaim, pooled);
  run(Pass::kMove, tensors.forward ? unpooled : pooled);
  return refused;
}

}  // namespace

const int64_t* unpool_within(const Unpooling& problem, Runtime& runtime, int64_t narrow_limit) {
  const int64_t most = problem.outer * std::max(problem.pooled, problem.unpooled) * problem.inner;
  const int64_t* refused = nullptr;
  for_signed_size(size_of(problem.dtype), [&]<class Bits>() {
    refused = most <= narrow_limit ? unpool_with<int32_t, Bits>(problem, runtime)
                                   : unpool_with<int64_t, Bits>(problem, runtime);
  });
  return refused;
}

}  // namespace fastpool::cuda
