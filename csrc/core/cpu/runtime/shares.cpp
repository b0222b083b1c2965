#include "core/cpu/runtime/shares.h"

#include <atomic>

#include "core/base/small_vector.h"
#include "core/cpu/runtime/threads.h"
#include "core/cpu/tuning.h"

namespace fastpool::cpu {

std::optional<Span<int64_t>> Shares::take() {
  for (; unvisited_ > 0; --unvisited_, current_ = (current_ + 1) % count_) {
    Part& part = parts_[current_];
    const std::atomic_ref next(part.next);
    int64_t first = next.load(std::memory_order_relaxed);
    while (first < part.end) {
      const int64_t left = part.end - first;
      const int64_t count = std::min(std::max(left / tuning::kSharesOfRest, least_), left);
      if (next.compare_exchange_weak(first, first + count, std::memory_order_relaxed)) {
        return Span<int64_t>{first, count};
      }
    }
  }
  return std::nullopt;
}

void share_out(int64_t items, int64_t grain, c10::function_ref<void(Shares&)> work) {
  const int64_t count = items <= grain || threads().is_in_parallel_for()
                            ? 1
                            : std::min<int64_t>(threads().count(), ceil_div(items, grain));
  if (count == 1) {
    Shares::Part whole{0, items};
    Shares shares(&whole, 1, 0, items);
    return work(shares);
  }
  SmallVector<Shares::Part, 16> parts;
  parts.resize_for_overwrite(count);
  const int64_t each = ceil_div(items, count);
  for (int64_t i = 0; i < count; ++i) {
    parts[i].next = i * each;
    parts[i].end = std::min((i + 1) * each, items);
  }
  parallel_for(0, count, 1, [&](int64_t own, int64_t /*end*/) {
    Shares shares(parts.data(), count, own, grain);
    work(shares);
  });
}

}  // namespace fastpool::cpu
