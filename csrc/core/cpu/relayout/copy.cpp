#include "core/cpu/relayout/copy.h"

#include <cstring>

#include "core/base/element.h"
#include "core/cpu/runtime/threads.h"
#include "core/cpu/tuning.h"
#include "core/cpu/vec/shuffle_order.h"

namespace fastpool::cpu {
namespace {

template <class Bits>
void copy_rows(const Bits* from, Dimension rows, Dimension columns, Bits* to) {
  using Block [[gnu::vector_size(kBlockBytes)]] = Bits;
  constexpr int64_t kCount = kBlockBytes / sizeof(Bits);
  const int64_t last = columns.size - kCount;
  for (int64_t row = 0; row < rows.size; ++row, from += rows.stride, to += columns.size) {
    const auto by_blocks = [&](auto put) {
      for (int64_t at = 0; at < last; at += kCount) put(at);
      put(last);
    };
    if (columns.stride > 1 || last < 0) {
      for (int64_t at = 0; at < columns.size; ++at) to[at] = from[at * columns.stride];
    } else if (columns.stride == 0) {
      const Block repeated = *from - Block{};
      by_blocks([&](int64_t at) { std::memcpy(to + at, &repeated, kBlockBytes); });
    } else if (columns.size * int64_t{sizeof(Bits)} < tuning::kFewestMemcpyBytes) {
      by_blocks([&](int64_t at) { std::memcpy(to + at, from + at, kBlockBytes); });
    } else {
      std::memcpy(to, from, columns.size * sizeof(Bits));
    }
  }
}

}  // namespace

void copy_part(const View& view, Span<int64_t> elements, void* to, Transpose transpose) {
  const Dimension all_columns = view.dimension(0);
  const Dimension all_rows = view.dimension(1);
  for_signed_size(view.element_bytes(), [&]<class Bits>() {
    for (int64_t done = 0; done < elements.count;) {
      const int64_t first = elements.first + done;
      const auto* const from = reinterpret_cast<const Bits*>(view.address_of(first));
      // Whole rows of the two innermost dimensions, or else a part of one.
      const int64_t left = elements.count - done;
      const int64_t columns = std::min(all_columns.size - first % all_columns.size, left);
      const int64_t rows =
          columns < all_columns.size
              ? 1
              : std::min(all_rows.size - first / columns % all_rows.size, left / columns);
      Bits* const target = static_cast<Bits*>(to) + done;
      if (transpose != nullptr && view.needs_transposing()) {
        transpose({.element_bytes = sizeof(Bits),
                   .rows = columns,
                   .columns = rows,
                   .from = from,
                   .from_pitch = all_columns.stride,
                   .to = target,
                   .to_pitch = columns});
      } else {
        copy_rows(from, {rows, all_rows.stride}, {columns, all_columns.stride}, target);
      }
      done += rows * columns;
    }
  });
}

View first_taps(const Problem& problem) {
  Strides strides = problem.source_strides();
  for (int a = 0; a < kAxes; ++a) strides.axes[a] *= problem.geometry.axes[a].stride;
  // There is one for each output, as there is a source in a backward.
  return strides.view(problem.source, static_cast<int64_t>(size_of(problem.dtype)),
                      problem.geometry, Direction::kBackward);
}

void copy_all(const View& view, void* to, Transpose transpose) {
  parallel_for(0, view.size(), tuning::kThreadElements, [&](int64_t begin, int64_t end) {
    copy_part(view, {begin, end - begin},
              static_cast<std::byte*>(to) + begin * view.element_bytes(), transpose);
  });
}

}  // namespace fastpool::cpu
