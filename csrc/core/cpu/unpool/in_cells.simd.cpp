// Unpooling where each index lies in its own cell, as those of windows that tile the plane do. No
// index then repeats, so the forward is the backward of a max, and the backward a plain gather.
#include <atomic>
#include <span>

#include "core/cpu/entry_points.h"
#include "core/cpu/runtime/shares.h"
#include "core/cpu/unpool/cells.h"
#include "core/cpu/vec/memory.h"

namespace fastpool::cpu::CPU_CAPABILITY {
namespace {

using L = VectorLanes<int64_t>;

// Returns whether every index has one.
bool find_offsets(const Unpooling& problem, const Cells& cells, Cells::Chunk chunk,
                  uint8_t* offsets) {
  constexpr int kStray = kMostOffsetTaps;
  const int64_t* const indices = problem.indices + chunk.elements.first;
  const Place* const origins = cells.origins.data();
  const std::span<const Place> rows = cells.row_distances;
  const int64_t count = chunk.elements.count;
  const auto width = L::code(cells.width);
  for_each_vector<L::kCount>(count, [&](int64_t at) FASTPOOL_INLINE_LAMBDA {
    prefetch<kVectorBytes>(reinterpret_cast<uintptr_t>(indices + at) + tuning::kStreamAheadBytes);
    const auto origin = L::add_codes(L::Code::loadu(origins + at), L::code(chunk.origin));
    const auto distance =
        L::subtract_codes(load_within<int64_t>(indices, count, at, count), origin);
    auto offset = L::code(kStray);
    auto row_offset = L::code(0);
    for (const Place row : rows) {
      const auto column = L::subtract_codes(distance, L::code(static_cast<int64_t>(row)));
      offset = L::select_code(L::within(column, width), L::add_codes(row_offset, column), offset);
      row_offset = L::add_codes(row_offset, width);
    }
    store_as(offsets + at, offset, count >= L::kCount, count);
  });
  return std::memchr(offsets, kStray, count) == nullptr;
}

template <class Bits>
void gather_chunk(const Unpooling& problem, const Cells& cells, Cells::Chunk chunk) {
  const int64_t inner = problem.inner;
  const int64_t* const indices = problem.indices + chunk.elements.first;
  const Place* const bases = cells.bases.data();
  const Bits* const source =
      static_cast<const Bits*>(problem.source) + chunk.plane * problem.unpooled * inner;
  Bits* const result = static_cast<Bits*>(problem.result) + chunk.elements.first;
  const auto source_of = [&](int64_t i) FASTPOOL_INLINE_LAMBDA {
    return source + bases[i] + indices[i] * inner;
  };
  const int64_t count = chunk.elements.count;
  int64_t at = 0;
  for (; at + tuning::kGathersPerFetch <= count; at += tuning::kGathersPerFetch) {
    prefetch<1>(reinterpret_cast<uintptr_t>(source_of(at)) + tuning::kLoneStreamAheadBytes);
    unrolled<tuning::kGathersPerFetch>(
        [&](int i) FASTPOOL_INLINE_LAMBDA { result[at + i] = *source_of(at + i); });
  }
  for (; at < count; ++at) result[at] = *source_of(at);
}

}  // namespace

bool unpool_in_cells(const Unpooling& problem, Runtime& runtime) {
  const auto windows = Cells::windows_of(problem);
  // With one channel, following each index writes in the order of memory, unless planes are tiny.
  const bool gains =
      L::kCount >= tuning::kFewestIndexLanes && (problem.inner > 1 || problem.pooled < L::kCount ||
                                                 problem.direction == Direction::kBackward);
  if (!windows || !takes(Choice::kCells, possible_and(gains))) {
    return false;
  }
  const Cells cells(problem, L::kCount);
  const bool forward = problem.direction == Direction::kForward;
  void* const offsets =
      forward ? runtime.allocate(problem.outer * problem.pooled * problem.inner) : nullptr;

  std::atomic<bool> strays = false;
  const int64_t grain = ceil_div(tuning::kThreadElements, cells.chunk_size());
  share_out(cells.chunk_count(), grain, [&](Shares& shares) {
    Bytes unused_offsets;
    shares.for_each_item([&](int64_t number) {
      if (strays) return;
      const Cells::Chunk chunk = cells.chunk(number);
      uint8_t* const to = forward ? static_cast<uint8_t*>(offsets) + chunk.elements.first
                                  : unused_offsets.with_room(chunk.elements.count);
      if (!find_offsets(problem, cells, chunk, to)) {
        strays = true;
      } else if (!forward) {
        for_signed_size(size_of(problem.dtype),
                        [&]<class Bits>() { gather_chunk<Bits>(problem, cells, chunk); });
      }
    });
  });
  if (forward && !strays) {
    pool({.geometry = *windows,
          .direction = Direction::kBackward,
          .dtype = problem.dtype,
          .source = problem.source,
          .result = problem.result,
          .winner_format = Winners::kOffset8,
          .winners = offsets},
         runtime);
  }
  return !strays;
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
