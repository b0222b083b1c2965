#include "cpu/copy.h"

#include <ATen/Parallel.h>

#include <cstring>

#include "cpu/pick_lanes.h"
#include "cpu/shuffle_order.h"
#include "cpu/tuning.h"
#include "cpu/unrolled.h"
#include "window/element.h"

namespace fastpool::cpu {
namespace {

// Every processor has vectors of one block, and wider ones would transpose little faster.
template <class Bits>
using Block [[gnu::vector_size(kBlockBytes)]] = Bits;

template <class Bits>
constexpr int kSide = kBlockBytes / sizeof(Bits);

template <class Bits>
Block<Bits> load_block(const Bits* from) {
  Block<Bits> block;
  std::memcpy(&block, from, kBlockBytes);
  return block;
}

template <int kHalf, class Bits>
constexpr int zip(int lane) {
  return zipped_place(lane, kHalf, kSide<Bits>);
}

// Zipping the upper rows with the lower ones, once for each bit of the side, transposes them.
template <class Bits, int kDone = 1>
auto transposed(const auto& rows) {
  if constexpr (kDone == kSide<Bits>) {
    return rows;
  } else {
    return transposed<Bits, 2 * kDone>(several<kSide<Bits>>([&](int row) {
      const Block<Bits> upper = rows[row / 2];
      const Block<Bits> lower = rows[(row + kSide<Bits>) / 2];
      return row % 2 == 0 ? pick_lanes<zip<0, Bits>>(upper, lower) : pick_lanes<zip<1, Bits>>(upper, lower);
    }));
  }
}

template <class Bits>
void copy_elements(const Bits* from, Dimension rows, Dimension columns, Bits* to, int64_t pitch) {
  if (rows.size > columns.size) {
    for (int64_t column = 0; column < columns.size; ++column) {
      for (int64_t row = 0; row < rows.size; ++row) {
        to[row * pitch + column] = from[row * rows.stride + column * columns.stride];
      }
    }
    return;
  }
  for (int64_t row = 0; row < rows.size; ++row, from += rows.stride, to += pitch) {
    for (int64_t column = 0; column < columns.size; ++column) {
      to[column] = from[column * columns.stride];
    }
  }
}

template <class Bits>
[[gnu::flatten]] void transpose_as(const Bits* from, int64_t from_pitch, Bits* to, int64_t to_pitch,
                                   int64_t rows, int64_t columns, const void* wanted_next) {
  constexpr int64_t kCount = kSide<Bits>;
  if (rows < kCount || columns < kCount) {
    return copy_elements(from, {columns, 1}, {rows, from_pitch}, to, to_pitch);
  }
  constexpr int kSquareBytes = kCount * kBlockBytes;
  auto ahead = reinterpret_cast<uintptr_t>(wanted_next != nullptr ? wanted_next : from);
  const uintptr_t ahead_step = wanted_next != nullptr ? kSquareBytes : 0;

  // The innermost loop follows the side whose lines lie furthest apart, and so are evicted first.
  const bool along_rows = from_pitch >= to_pitch;
  const int64_t length = along_rows ? columns : rows;
  const int64_t breadth = along_rows ? rows : columns;
  const int64_t from_step = along_rows ? 1 : from_pitch;
  const int64_t to_step = along_rows ? to_pitch : 1;
  const auto run = [&](int64_t across, int64_t begin, int64_t end) {
    const Bits* const from_line = from + across * (along_rows ? from_pitch : 1);
    Bits* const to_line = to + across * (along_rows ? 1 : to_pitch);
    for (int64_t next = begin; next < end; next += kCount) {
      const int64_t at = std::min(next, length - kCount);
      const Bits* source = from_line + at * from_step;
      Bits* target = to_line + at * to_step;
      const auto square = transposed<Bits>(several<kCount>(
          [&](int /*row*/) { return load_block(std::exchange(source, source + from_pitch)); }));
      unrolled<kCount>([&](int row) {
        std::memcpy(std::exchange(target, target + to_pitch), &square[row], kBlockBytes);
      });
      prefetch<kSquareBytes>(std::exchange(ahead, ahead + ahead_step));
    }
  };
  for (int64_t begin = 0; begin < length; begin += tuning::kTransposedRun) {
    for (int64_t across = 0; across < breadth; across += kCount) {
      run(std::min(across, breadth - kCount), begin,
          std::min(begin + tuning::kTransposedRun, length));
    }
  }
}

template <class Bits>
void copy_matrix(const Bits* from, Dimension rows, Dimension columns, Bits* to) {
  const int64_t pitch = columns.size;
  if (columns.stride > 1 && rows.stride == 1) {
    return transpose_as(from, columns.stride, to, pitch, columns.size, rows.size, nullptr);
  }
  if (columns.stride > 1 || columns.size < kSide<Bits>) {
    return copy_elements(from, rows, columns, to, pitch);
  }
  // A call of memcpy would cost more than a short row does.
  const int64_t last = columns.size - kSide<Bits>;
  for (int64_t row = 0; row < rows.size; ++row, from += rows.stride, to += pitch) {
    const auto fill = [&](auto block_at) {
      const auto put = [&](int64_t at) {
        const Block<Bits> block = block_at(at);
        std::memcpy(to + at, &block, kBlockBytes);
      };
      for (int64_t at = 0; at < last; at += kSide<Bits>) put(at);
      put(last);
    };
    if (columns.stride == 0) {
      fill([repeated = *from - Block<Bits>{}](int64_t /*at*/) { return repeated; });
    } else if (columns.size * int64_t{sizeof(Bits)} >= tuning::kFewestMemcpyBytes) {
      std::memcpy(to, from, columns.size * sizeof(Bits));
    } else {
      fill([&](int64_t at) { return load_block(from + at); });
    }
  }
}

}  // namespace

void View::add(Dimension dimension) {
  if (dimension.size == 1) return;
  if (!dimensions_.empty() && dimension.stride == dimensions_.back().stride * dimensions_.back().size) {
    dimensions_.back().size *= dimension.size;
  } else {
    dimensions_.push_back(dimension);
  }
}

int64_t View::size() const {
  int64_t product = 1;
  for (const Dimension& dimension : dimensions_) product *= dimension.size;
  return product;
}

bool View::is_dense() const {
  return dimensions_.empty() || (dimensions_.size() == 1 && dimensions_[0].stride == 1);
}

void View::copy(Span<int64_t> elements, void* to) const {
  const Dimension all_columns = dimensions_.empty() ? Dimension{} : dimensions_[0];
  const Dimension all_rows = dimensions_.size() < 2 ? Dimension{} : dimensions_[1];
  for_signed_size(element_bytes_, [&]<class Bits>() {
    for (int64_t done = 0; done < elements.count;) {
      const int64_t first = elements.first + done;
      const Bits* from = static_cast<const Bits*>(first_);
      int64_t rest = first;
      for (const Dimension& dimension : dimensions_) {
        from += rest % dimension.size * dimension.stride;
        rest /= dimension.size;
      }
      // Whole rows of the two innermost dimensions, or else a part of one.
      const int64_t left = elements.count - done;
      const int64_t columns = std::min(all_columns.size - first % all_columns.size, left);
      const int64_t rows =
          columns < all_columns.size
              ? 1
              : std::min(all_rows.size - first / columns % all_rows.size, left / columns);
      copy_matrix(from, {rows, all_rows.stride}, {columns, all_columns.stride},
                  static_cast<Bits*>(to) + done);
      done += rows * columns;
    }
  });
}

void View::copy_all(void* to) const {
  at::parallel_for(0, size(), tuning::kThreadElements, [&](int64_t begin, int64_t end) {
    copy({begin, end - begin}, static_cast<std::byte*>(to) + begin * element_bytes_);
  });
}

void transpose(int64_t element_bytes, const void* from, int64_t from_pitch, void* to,
               int64_t to_pitch, int64_t rows, int64_t columns, const void* wanted_next) {
  for_signed_size(element_bytes, [&]<class Bits>() {
    transpose_as(static_cast<const Bits*>(from), from_pitch, static_cast<Bits*>(to), to_pitch, rows,
                 columns, wanted_next);
  });
}

}  // namespace fastpool::cpu
