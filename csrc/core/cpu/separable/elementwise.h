// The steps before and after the passes, which map each element on its own.
#pragma once

#include "core/cpu/separable/tiles.h"
#include "core/cpu/vec/memory.h"

namespace fastpool::cpu::CPU_CAPABILITY {

// Calls `function(at, count)` for vectors that cover a row. Where they are whole, the compiler
// knows it, and drops the checks that an overhang needs.
template <int kCount, class Function>
FASTPOOL_INLINE void cover_row(int64_t width, Function function) {
  for (int64_t at = 0; at < width - kCount; at += kCount) function(at, kCount);
  function(std::max<int64_t>(width - kCount, 0), width);
}

// Calls `map(source_at, result_at, count)` for vectors that cover two boxes of one size, in order.
template <int kCount, class Map>
[[gnu::noinline]] void map_elements(const Box& source, const Box& result, const Map map) {
  Sweep(source, result, Sweep::kNoDim).for_each([&](const Lines lines) FASTPOOL_INLINE_LAMBDA {
    for (int64_t line = 0; line < lines.count; ++line) {
      const int64_t source_at = lines.source.at + line * lines.source.pitch;
      const int64_t result_at = lines.result.at + line * lines.result.pitch;
      cover_row<kCount>(lines.width, [&](int64_t column, int64_t count) FASTPOOL_INLINE_LAMBDA {
        map(source_at + column, result_at + column, count);
      });
    }
  });
}

// Calls `map(source_at, result_at, count, divisors)` for each row of two boxes of windows.
template <class L, class Map>
FASTPOOL_INLINE void map_rows_of_windows(const TileCursor& tile, const Box& source,
                                         const Box& result, const Map& map) {
  using Scalar = typename L::Scalar;
  const auto counts = [&](int axis) {
    return reinterpret_cast<const Scalar*>(tile.table(axis).counts.data());
  };
  const Scalar* const column_counts = counts(kWidth);
  const bool counts_each_channel = tile.table(kWidth).counts_each_channel;
  const int64_t columns = result.size[dim_of(kWidth)];
  const int64_t channels = result.size[kInner];
  const auto map_row = [&](int64_t from, int64_t to, Scalar row_count) FASTPOOL_INLINE_LAMBDA {
    const int64_t source_step = source.stride[dim_of(kWidth)];
    const int64_t result_step = result.stride[dim_of(kWidth)];
    if (counts_each_channel) {
      const int64_t width = columns * channels;
      return for_each_vector<L::kCount>(width, [&](int64_t i) FASTPOOL_INLINE_LAMBDA {
        map(from + i, to + i, width, L::splat(row_count) * L::Value::loadu(column_counts + i));
      });
    }
    for (int64_t w = 0; w < columns; ++w, from += source_step, to += result_step) {
      const auto count = L::splat(row_count * column_counts[w]);
      for_each_vector<L::kCount>(channels, [&](int64_t c) FASTPOOL_INLINE_LAMBDA {
        map(from + c, to + c, channels, count);
      });
    }
  };
  for (int64_t n = 0; n < result.size[kOuter]; ++n) {
    for (int64_t d = 0; d < result.size[dim_of(kDepth)]; ++d) {
      for (int64_t h = 0; h < result.size[dim_of(kHeight)]; ++h) {
        const auto row_in = [&](const Box& box) {
          return box.at + n * box.stride[kOuter] + d * box.stride[dim_of(kDepth)] +
                 h * box.stride[dim_of(kHeight)];
        };
        map_row(row_in(source), row_in(result), counts(kDepth)[d] * counts(kHeight)[h]);
      }
    }
  }
}

// The divisors of a dense box's first planes, each row's right after the last one's.
template <class L>
[[gnu::noinline]] void write_divisors(const TileCursor& tile, const Box& planes,
                                      typename L::Scalar* divisors) {
  map_rows_of_windows<L>(tile, planes, planes,
                         [=](int64_t /*from*/, int64_t to, int64_t /*count*/, auto divisor)
                             FASTPOOL_INLINE_LAMBDA { divisor.store(divisors + to); });
}

// As `map_elements` for boxes of windows, with each one's divisor as a fourth argument.
template <class L, class Map>
[[gnu::noinline]] void map_windows(const Divisor& divisor, const TileCursor& tile, const Box source,
                                   const Box result, const Map map) {
  using Scalar = typename L::Scalar;
  if (divisor.is_constant) {
    const auto constant = L::splat(static_cast<Scalar>(divisor.constant));
    return map_elements<L::kCount>(source, result,
                                   [=](int64_t from, int64_t to, int64_t count)
                                       FASTPOOL_INLINE_LAMBDA { map(from, to, count, constant); });
  }
  const int64_t total = volume(result.size);
  Extent size = result.size;
  const int64_t plane = total / size[kOuter];
  size[kOuter] = ceil_div(tuning::kShortestRun, plane);
  const int64_t period = volume(size);
  if (period > tuning::kMostRepeatedDivisors || total < tuning::kFewestDivisorRepeats * period ||
      !source.is_dense() || !result.is_dense()) {
    return map_rows_of_windows<L>(tile, source, result, map);
  }
  // Small planes have short rows, and all the same divisors.
  std::array<Scalar, tuning::kMostRepeatedDivisors + L::kCount> divisors;
  write_divisors<L>(tile, Box::dense(size), divisors.data());
  for (int64_t done = 0; done < total; done += period) {
    const int64_t width = std::min(period, total - done);
    cover_row<L::kCount>(width, [&](int64_t i, int64_t count) FASTPOOL_INLINE_LAMBDA {
      map(source.at + done + i, result.at + done + i, count, L::Value::loadu(divisors.data() + i));
    });
  }
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
