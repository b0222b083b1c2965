// Transposes a matrix in memory, a few vectors at a time.
#include <cstring>

#include "core/cpu/entry_points.h"
#include "core/cpu/tuning.h"
#include "core/cpu/vec/shuffle.h"

// A matrix that is too small for these vectors goes to the next narrower ones.
// NOLINTBEGIN(readability-redundant-declaration): in the builds for those
namespace fastpool::cpu::portable {
void transpose_matrix(const Transposition& matrix);
}
namespace fastpool::cpu::avx2 {
void transpose_matrix(const Transposition& matrix);
}
// NOLINTEND(readability-redundant-declaration)

namespace fastpool::cpu::CPU_CAPABILITY {
namespace {

template <class Bits>
void transpose_elements(const Transposition& matrix) {
  const auto* const from = static_cast<const Bits*>(matrix.from);
  auto* const to = static_cast<Bits*>(matrix.to);
  const auto [rows, columns, from_pitch, to_pitch] =
      std::array{matrix.rows, matrix.columns, matrix.from_pitch, matrix.to_pitch};
  const bool by_rows = rows < columns;
  const int64_t from_step = by_rows ? 1 : from_pitch;
  const int64_t to_step = by_rows ? to_pitch : 1;
  // The longer side is the inner loop, in runs that keep the lines of the other side in L1.
  for (int64_t begin = 0; begin < std::max(rows, columns); begin += tuning::kTransposedRun) {
    const int64_t end = std::min(begin + tuning::kTransposedRun, std::max(rows, columns));
    for (int64_t line = 0; line < std::min(rows, columns); ++line) {
      const Bits* const source = from + line * (by_rows ? from_pitch : 1);
      Bits* const target = to + line * (by_rows ? 1 : to_pitch);
#pragma GCC unroll 4
      for (int64_t i = begin; i < end; ++i) target[i * to_step] = source[i * from_step];
    }
  }
}

// Fills `kBytes` with blocks that lie `pitch` bytes apart.
template <int kBytes = kVectorBytes>
FASTPOOL_INLINE auto load_blocks(const std::byte* from, int64_t pitch) {
  if constexpr (kBytes == kBlockBytes) {
    using Block [[gnu::vector_size(kBlockBytes)]] = int64_t;
    Block block;
    std::memcpy(&block, from, kBlockBytes);
    return block;
  } else {
    const auto low = load_blocks<kBytes / 2>(from, pitch);
    const auto high = load_blocks<kBytes / 2>(from + kBytes / 2 / kBlockBytes * pitch, pitch);
    if constexpr (kBytes == 2 * kBlockBytes) {
      return __builtin_shufflevector(low, high, 0, 1, 2, 3);
    } else {
      return __builtin_shufflevector(low, high, 0, 1, 2, 3, 4, 5, 6, 7);
    }
  }
}

// A panel has a vector's worth of rows and a block's worth of columns. Its loads do the moves
// between blocks, which leaves few shuffles and needs few registers.
template <class Bits>
void transpose_panels(const Transposition& matrix) {
  constexpr int kRows = kLanesOf<Bits>;
  constexpr int kColumns = Picks<Bits>::kBlock;
  constexpr int kPanelBytes = kColumns * kVectorBytes;
  const int64_t rows = matrix.rows;
  const int64_t columns = matrix.columns;
  const int64_t from_pitch = matrix.from_pitch;
  const int64_t to_pitch = matrix.to_pitch;
  const auto* const from = static_cast<const Bits*>(matrix.from);
  auto* const to = static_cast<Bits*>(matrix.to);
  auto ahead = reinterpret_cast<uintptr_t>(matrix.wanted_next);

  const auto transpose_panel = [&](int64_t row, int64_t column) FASTPOOL_INLINE_LAMBDA {
    const Bits* const source = from + row * from_pitch + column;
    Bits* const target = to + column * to_pitch + row;
    auto panel = several<kColumns>([&](int i) FASTPOOL_INLINE_LAMBDA {
      return std::bit_cast<Vectorized<Bits>>(load_blocks(
          reinterpret_cast<const std::byte*>(source + i * from_pitch), from_pitch * kBlockBytes));
    });
    transpose<Bits, kColumns>([&](int i) FASTPOOL_INLINE_LAMBDA -> auto& { return panel[i]; });
    unrolled<kColumns>([&](int i)
                           FASTPOOL_INLINE_LAMBDA { panel[i].store(target + i * to_pitch); });
    if (ahead != 0) prefetch<kPanelBytes>(std::exchange(ahead, ahead + kPanelBytes));
  };
  for (int64_t top = 0; top < rows; top += tuning::kTransposedRun) {
    const int64_t bottom = std::min(top + tuning::kTransposedRun, rows);
    for (int64_t left = 0; left < columns; left += tuning::kTransposedRun) {
      const int64_t right = std::min(left + tuning::kTransposedRun, columns);
      for (int64_t row = top; row < bottom; row += kRows) {
        for (int64_t column = left; column < right; column += kColumns) {
          transpose_panel(std::min(row, rows - kRows), std::min(column, columns - kColumns));
        }
      }
    }
  }
}

// A side that is shorter than a block, such as three channels, is filled up with whatever follows
// it: loads run on into the next row, or stores into the next column, which is written later.
// Returns what is left at the end, where they would leave the matrix.
template <class Bits>
Transposition transpose_thin(Transposition matrix) {
  constexpr int kCount = kLanesOf<Bits>;
  const bool has_few_rows = matrix.rows < matrix.columns;
  const int64_t few = std::min(matrix.rows, matrix.columns);
  const int64_t from_pitch = matrix.from_pitch;
  const int64_t to_pitch = matrix.to_pitch;
  const bool may_run_on = has_few_rows ? to_pitch == few : from_pitch >= few;
  if (!may_run_on || few >= kCount || few < 2) return matrix;
  const auto* from = static_cast<const Bits*>(matrix.from);
  auto* to = static_cast<Bits*>(matrix.to);
  const auto pitches = several<kCount>(
      [&](int i) { return (has_few_rows ? std::min<int64_t>(i, few - 1) : i) * from_pitch; });
  const int64_t stored = has_few_rows ? kCount : few;
  int64_t left = std::max(matrix.rows, matrix.columns);
  for (const int64_t fewest = kCount + kCount / few; left >= fewest; left -= kCount) {
    auto square = several<kCount>(
        [&](int i) FASTPOOL_INLINE_LAMBDA { return Vectorized<Bits>::loadu(from + pitches[i]); });
    transpose<Bits>([&](int i) FASTPOOL_INLINE_LAMBDA -> auto& { return square[i]; });
    unrolled<kCount>([&](int i) FASTPOOL_INLINE_LAMBDA {
      if (i < stored) square[i].store(to + i * to_pitch);
    });
    from += has_few_rows ? kCount : kCount * from_pitch;
    to += has_few_rows ? kCount * to_pitch : kCount;
  }
  (has_few_rows ? matrix.columns : matrix.rows) = left;
  matrix.from = from;
  matrix.to = to;
  return matrix;
}

}  // namespace

void transpose_matrix(const Transposition& matrix) {
  for_signed_size(matrix.element_bytes, [&]<class Bits>() {
    if (matrix.rows >= kLanesOf<Bits> && matrix.columns >= Picks<Bits>::kBlock) {
      transpose_panels<Bits>(matrix);
    } else if constexpr (kVectorBytes == kBlockBytes) {
      transpose_elements<Bits>(transpose_thin<Bits>(matrix));
    } else {
      (kVectorBytes == 2 * kBlockBytes ? portable::transpose_matrix
                                       : avx2::transpose_matrix)(matrix);
    }
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
