// Walks consecutive elements of a tensor in vectors, each with some numbers of its lanes' channels.
//
// Where a channel lasts for many elements, its numbers are broadcast. Otherwise they are loaded
// from a table that repeats them just as the tensor repeats its channels.
#pragma once

#include <vector>

#include "core/cpu/vec/memory.h"
#include "core/fusion/channels.h"

namespace fastpool::cpu::CPU_CAPABILITY {

// Some elements of a tensor: a whole vector, or the `count` that end a stretch.
template <class Scalar>
struct Elements {
  int64_t at, count;
  int64_t size;  // of the tensor

  template <class T>
  FASTPOOL_INLINE Vectorized<Scalar> of(const T* tensor) const {
    return load_within<Scalar>(tensor, size, at, count);
  }
  // For a tensor that is not in cache yet.
  template <class T>
  FASTPOOL_INLINE Vectorized<Scalar> streamed(const T* tensor) const {
    prefetch<1>(reinterpret_cast<uintptr_t>(tensor + at) + tuning::kStreamAheadBytes);
    return of(tensor);
  }
  template <class T, class Lanes>
  FASTPOOL_INLINE void put(T* tensor, Lanes lanes) const {
    store_as(tensor + at, lanes, count == kLanesOf<Scalar>, count);
  }
};

// Calls `visit(i, elements)`, with `i` counted from the start of the span.
template <class Scalar, class Visit>
FASTPOOL_INLINE void for_each_vector_of(Span<int64_t> span, int64_t size, Visit visit) {
  constexpr int64_t kCount = kLanesOf<Scalar>;
  int64_t i = 0;
  for (; i + kCount <= span.count; i += kCount)
    visit(i, Elements<Scalar>{span.first + i, kCount, size});
  if (i < span.count) visit(i, Elements<Scalar>{span.first + i, span.count - i, size});
}

template <class Scalar, int kRows>
class ChannelWalk {
  using L = VectorLanes<Scalar>;
  using Value = typename L::Value;

 public:
  // Each row has a number for each channel.
  ChannelWalk(const Fusion& fusion, int64_t size, std::array<const Scalar*, kRows> rows)
      : layout_(fusion, size), size_(size), rows_(rows), stretch_(layout_.period) {
    if (layout_.period >= tuning::kFewestBroadcastElements) return;
    const int64_t cycle = layout_.channels * layout_.period;
    stretch_ = ceil_div(tuning::kShortestRun, cycle) * cycle;
    table_.resize(kRows * stretch_ + L::kCount);
    Scalar* next = table_.data();
    for (const Scalar* row : rows) {
      for (int64_t c = 0; c < layout_.channels; ++c)
        next = std::fill_n(next, layout_.period, row[c]);
      for (int64_t done = cycle; done < stretch_; done += cycle)
        next = std::copy_n(next - cycle, cycle, next);
    }
  }

  // Calls `step(elements, numbers)`. No element is in two calls.
  template <class Step>
  void map(Span<int64_t> span, const Step step) const {
    for_each_stretch(span, [&](int64_t at, int64_t count, int64_t /*slot*/,
                               auto numbers) FASTPOOL_INLINE_LAMBDA {
      for_each_vector_of<Scalar>({at, count}, size_,
                                 [=](int64_t i, Elements<Scalar> elements)
                                     FASTPOOL_INLINE_LAMBDA { step(elements, numbers(i)); });
    });
  }

  // Adds the two vectors that each `terms(elements, numbers)` gives to the sums of their channels.
  template <class Terms>
  void sum(Span<int64_t> span, const Terms terms, ChannelSums* sums) const {
    const auto real_terms = [=](Elements<Scalar> elements,
                                const auto& numbers) FASTPOOL_INLINE_LAMBDA {
      Several<Value, 2> both = terms(elements, numbers);
      if (elements.count == L::kCount) return both;
      const auto is_real = L::precedes(L::lane_numbers(), L::code(elements.count));
      return Several<Value, 2>{{L::keep(is_real, both[0]), L::keep(is_real, both[1])}};
    };
    const int64_t slots = (table_.empty() ? 0 : stretch_) + L::kCount;
    std::vector<Scalar> running(2 * slots);
    Scalar* const first = running.data();
    Scalar* const second = first + slots;
    const auto settle = [&](ChannelSums& total, int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) total.merge({first[i], second[i]});
    };
    // Short sums in the lanes, and long ones in double precision.
    const int64_t most = tuning::kLongestLaneSum * (table_.empty() ? L::kCount : stretch_);
    for (int64_t done = 0; done < span.count; done += most) {
      const Span<int64_t> part{span.first + done, std::min(most, span.count - done)};
      for_each_stretch(part, [&](int64_t at, int64_t count, int64_t slot,
                                 auto numbers) FASTPOOL_INLINE_LAMBDA {
        Value a = L::zero();
        Value b = L::zero();
        for_each_vector_of<Scalar>(
            {at, count}, size_, [&](int64_t i, Elements<Scalar> elements) FASTPOOL_INLINE_LAMBDA {
              const Several<Value, 2> both = real_terms(elements, numbers(i));
              if constexpr (std::is_same_v<decltype(numbers), FromTable>) {
                (Value::loadu(first + slot + i) + both[0]).store(first + slot + i);
                (Value::loadu(second + slot + i) + both[1]).store(second + slot + i);
              } else {
                a = a + both[0];
                b = b + both[1];
              }
            });
        if constexpr (!std::is_same_v<decltype(numbers), FromTable>)
          sums[slot].merge({total_of(a), total_of(b)});
      });
      if (table_.empty()) continue;
      for (int64_t i = 0, c = 0; i < stretch_;
           i += layout_.period, c = c + 1 < layout_.channels ? c + 1 : 0) {
        settle(sums[c], i, i + layout_.period);
      }
      std::ranges::fill(running, 0);
    }
  }

 private:
  struct FromTable {
    const Scalar* first;
    int64_t pitch;
    FASTPOOL_INLINE auto operator()(int64_t i) const {
      return several<kRows>(
          [&](int row) FASTPOOL_INLINE_LAMBDA { return Value::loadu(first + row * pitch + i); });
    }
  };

  static FASTPOOL_INLINE Scalar total_of(Value lanes) {
    auto items = std::bit_cast<Several<Scalar, L::kCount>>(lanes);
    unrolled<L::kCount - 1>([&](int step) FASTPOOL_INLINE_LAMBDA {
      const unsigned lane = L::kCount - 1 - step;
      items[lane - std::bit_floor(lane)] += items[lane];
    });
    return items[0];
  }

  // Calls `visit(at, count, slot, numbers)`. The slot is a place in the table, or else a channel.
  template <class Visit>
  FASTPOOL_INLINE void for_each_stretch(Span<int64_t> span, Visit visit) const {
    int64_t channel = span.first / stretch_ % layout_.channels;
    int64_t skipped = span.first % stretch_;
    for (int64_t at = span.first, end = at + span.count; at < end; skipped = 0) {
      const int64_t count = std::min(stretch_ - skipped, end - at);
      if (table_.empty()) {
        const auto numbers = several<kRows>(
            [&](int row) FASTPOOL_INLINE_LAMBDA { return L::splat(rows_[row][channel]); });
        visit(at, count, channel, [=](int64_t /*i*/) FASTPOOL_INLINE_LAMBDA { return numbers; });
        if (++channel == layout_.channels) channel = 0;
      } else {
        visit(at, count, skipped, FromTable{table_.data() + skipped, stretch_});
      }
      at += count;
    }
  }

  ChannelLayout layout_;
  int64_t size_;
  std::array<const Scalar*, kRows> rows_;
  int64_t stretch_;  // of one channel, or of the table
  std::vector<Scalar> table_;
};

}  // namespace fastpool::cpu::CPU_CAPABILITY
