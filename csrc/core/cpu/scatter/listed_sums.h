// Adds gradients at their targets, in floats. An addition in memory waits for the last one at the
// same place, and overlapping windows often share their winner. So each gradient first joins the
// one above it if they have the same target, and only finished sums are listed to be added.
//
//   targets      7  7  9  9       listed after the second row: (9, c) (9, d)
//                7  7  8  8       and at the end:  (7, a + e) (7, b + f) (8, g) (8, h)
//   gradients    a  b  c  d
//                e  f  g  h
#pragma once

#include <span>

#include "core/cpu/scatter/targets.h"
#include "core/cpu/vec/compress.h"

namespace fastpool::cpu::CPU_CAPABILITY {

class ListedSums {
 public:
  template <class T, class Winner>
  void add(const BandWinners<Winner>& winners, const T* gradients, int64_t size, float* sums) {
    winners.windows.rows_share_winners ? add<true>(winners, gradients, size, sums)
                                       : add<false>(winners, gradients, size, sums);
  }

 private:
  using L = VectorLanes<float>;
  struct Gradients {
    Targets targets;
    L::Value values;
  };

  template <bool kMerges, class T, class Winner>
  [[gnu::noinline]] void add(const BandWinners<Winner>& winners, const T* gradients, int64_t size,
                             float* sums) {
    Gradients* next = list_.data();
    const auto list = [&](Gradients finished) FASTPOOL_INLINE_LAMBDA {
      *next++ = finished;
      if (next == list_.end()) [[unlikely]] {
        add_list(std::exchange(next, list_.data()), sums);
      }
    };
    const int64_t vectors = kMerges ? ceil_div<int64_t>(winners.row_length, kTargets) : 0;
    auto* const above =
        reinterpret_cast<Gradients*>(unfinished_.with_room(vectors * sizeof(Gradients)));
    std::fill_n(above, vectors, Gradients{~Targets{}, L::zero()});
    winners.for_each_vector(
        [&](int64_t at, size_t column, Targets targets, int64_t count) FASTPOOL_INLINE_LAMBDA {
          const L::Value values = load_within<float>(gradients, size, at, count);
          if constexpr (kMerges) {
            Gradients& last = above[column / kTargets];
            const L::Mask same = last.targets == targets;
            list({last.targets | std::bit_cast<Targets>(same), last.values});
            last = {targets, L::add_where(same, values, last.values)};
          } else {
            list({targets, values});
          }
        });
    std::for_each(above, above + vectors, list);
    add_list(next, sums);
  }

  // In loops of their own, the stores to unknown addresses do not hold up the loads above.
  [[gnu::noinline]] void add_list(const Gradients* end, float* sums) const {
    std::array<BandPlace, tuning::kListedGradients> targets;
    std::array<float, tuning::kListedGradients> values;
    int64_t count = 0;
    for (const Gradients& listed : std::span(list_.data(), end)) {
      const Compression compression(listed.targets == kNoTarget);
      const auto kept = std::array{compression.of(listed.targets), compression.of(listed.values)};
      kept[0].store(targets.data() + count);
      kept[1].store(values.data() + count);
      count += compression.count();
    }
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) sums[targets[i]] += values[i];
  }

  Bytes unfinished_;
  std::array<Gradients, tuning::kListedGradients / kTargets> list_;
};

}  // namespace fastpool::cpu::CPU_CAPABILITY
