// Transposes a matrix in memory, a square of vectors at a time.
#include "cpu/kernels.h"
#include "cpu/simd/entry_points.h"
#include "cpu/simd/shuffle.h"
#include "cpu/tuning.h"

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

template <class Bits>
void transpose_squares(const Transposition& matrix) {
  constexpr int kCount = kLanesOf<Bits>;
  constexpr int kSquareBytes = kCount * kVectorBytes;
  const int64_t from_pitch = matrix.from_pitch;
  const int64_t to_pitch = matrix.to_pitch;
  auto ahead = reinterpret_cast<uintptr_t>(matrix.wanted_next);

  // The inner loop follows the side whose lines lie furthest apart, and so are evicted first.
  const bool by_rows = from_pitch >= to_pitch;
  const int64_t length = by_rows ? matrix.columns : matrix.rows;
  const int64_t breadth = by_rows ? matrix.rows : matrix.columns;
  const int64_t from_step = by_rows ? 1 : from_pitch;
  const int64_t to_step = by_rows ? to_pitch : 1;
  for (int64_t begin = 0; begin < length; begin += tuning::kTransposedRun) {
    const int64_t end = std::min(begin + tuning::kTransposedRun, length);
    for (int64_t across = 0; across < breadth; across += kCount) {
      const int64_t line = std::min(across, breadth - kCount);
      const auto* const from =
          static_cast<const Bits*>(matrix.from) + line * (by_rows ? from_pitch : 1);
      auto* const to = static_cast<Bits*>(matrix.to) + line * (by_rows ? 1 : to_pitch);
      for (int64_t next = begin; next < end; next += kCount) {
        const int64_t at = std::min(next, length - kCount);
        const Bits* const source = from + at * from_step;
        Bits* const target = to + at * to_step;
        auto square = several<kCount>([&](int row) FASTPOOL_INLINE_LAMBDA {
          return Vectorized<Bits>::loadu(source + row * from_pitch);
        });
        transpose<Bits>([&](int row) FASTPOOL_INLINE_LAMBDA -> auto& { return square[row]; });
        unrolled<kCount>(
            [&](int row) FASTPOOL_INLINE_LAMBDA { square[row].store(target + row * to_pitch); });
        if (ahead != 0) prefetch<kSquareBytes>(std::exchange(ahead, ahead + kSquareBytes));
      }
    }
  }
}

}  // namespace

void transpose_matrix(const Transposition& matrix) {
  for_signed_size(matrix.element_bytes, [&]<class Bits>() {
    // A square of more rows than this would not fit the registers.
    if constexpr (kLanesOf<Bits> <= std::max(kBlockBytes, kVectorBytes / 2)) {
      if (std::min(matrix.rows, matrix.columns) >= kLanesOf<Bits>) {
        return transpose_squares<Bits>(matrix);
      }
    }
    if constexpr (kVectorBytes > kBlockBytes) {
      portable::kKernels.transpose(matrix);
    } else {
      transpose_elements<Bits>(matrix);
    }
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
