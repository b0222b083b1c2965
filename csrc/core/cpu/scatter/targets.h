// Turns a vector of winners into the places in a band that their gradients go to.
#pragma once

#include "core/cpu/scatter/band_windows.h"
#include "core/cpu/vec/memory.h"

namespace fastpool::cpu::CPU_CAPABILITY {

using Targets = Native<BandPlace>;
constexpr int kTargets = kLanesOf<BandPlace>;
// Of a winner outside the band, and of anything else that a caller may have passed as one.
constexpr BandPlace kNoTarget = ~BandPlace{0};

FASTPOOL_INLINE Targets load_targets(const BandPlace* from) {
  return std::bit_cast<Targets>(Vectorized<int32_t>::loadu(from));
}

// How many pixels an offset lies from the start of its window.
class OffsetDistances {
 public:
  OffsetDistances() = default;
  explicit OffsetDistances(const Geometry<int64_t>& geometry) {
    BandPlace pitch = 1;
    BandPlace counted = 0;  // by the axis before, for one step along this one
    for (int a = kWidth; a >= kDepth; pitch *= geometry.axes[a--].input) {
      const Axis<int64_t>& axis = geometry.axes[a];
      const BandPlace step = static_cast<BandPlace>(axis.dilation) * pitch;
      steps_[a] = step - counted;
      reciprocals_[a] = ceil_div<BandPlace>(1 << kFractionBits, taps);
      counted = step * axis.kernel;
      taps *= axis.kernel;
      if (axis.kernel > 1) first_axis_ = a;
    }
  }

  FASTPOOL_INLINE Targets of(Targets offsets) const {
    const auto part = [&](int a) FASTPOOL_INLINE_LAMBDA {
      return (offsets * reciprocals_[a] >> kFractionBits) * steps_[a];
    };
    Targets distances = offsets * steps_[kWidth];
    if (first_axis_ <= kHeight) distances += part(kHeight);
    if (first_axis_ == kDepth) distances += part(kDepth);
    return distances;
  }

  BandPlace taps = 1;

 private:
  static constexpr int kFractionBits = 16;  // enough to divide a byte exactly
  PerAxis<BandPlace> steps_{}, reciprocals_{};
  int first_axis_ = kWidth;  // with more than one tap
};

// The winners of the windows that reach into one band.
template <class Winner>
struct BandWinners {
  const BandWindows& windows;
  const Winner* winners;
  int64_t size;  // up to the end of their tensor
  int64_t row_length, row_pitch;
  BandPlace pixel_pitch;
  const OffsetDistances& distances;

  // Calls `visit(at, column, targets, count)` for each vector of them, of which `count` lanes are
  // in its row. `at` counts from the first winner.
  template <class Visit>
  FASTPOOL_INLINE void for_each_vector(Visit visit) const {
    const BandWinners band = *this;
    const OffsetDistances offsets = distances;
    const Span<int64_t> pixels = windows.pixels;
    const BandPlace* const column_pixels = windows.columns.pixels.data();
    const BandPlace* const column_bases = windows.columns.bases.data();
    const int64_t whole = row_length / kTargets * kTargets;
    const auto past_row =
        std::bit_cast<Targets>(Vectorized<int32_t>::arange(0, 1)) >= BandPlace(row_length - whole);
    for (int64_t row = 0, rows = std::ssize(windows.rows.bases); row < rows; ++row) {
      const BandPlace row_pixel = windows.first_pixel + windows.rows.pixels[row];
      const BandPlace row_base = windows.rows.bases[row];
      const auto targets_at = [&](int64_t at, int64_t column,
                                  int64_t count) FASTPOOL_INLINE_LAMBDA {
        Targets pixel;
        if constexpr (std::is_same_v<Winner, uint8_t>) {
          const Targets offset = band.template load<int32_t, Targets>(at, count);
          pixel = offsets.of(offset) + load_targets(column_pixels + column) + row_pixel;
          pixel |= std::bit_cast<Targets>(offset >= offsets.taps);
        } else {
          pixel = band.pixels_after(pixels.first, at, count);
        }
        const Targets place = pixel * band.pixel_pitch + load_targets(column_bases + column);
        return (place + row_base) | std::bit_cast<Targets>(pixel >= BandPlace(pixels.count));
      };
      int64_t at = row * band.row_pitch;
      for (int64_t column = 0; column < whole; column += kTargets, at += kTargets) {
        visit(at, column, targets_at(at, column, kTargets), kTargets);
      }
      if (const int64_t count = band.row_length - whole; count > 0) {
        visit(at, whole, targets_at(at, whole, count) | std::bit_cast<Targets>(past_row), count);
      }
    }
  }

 private:
  template <class Lane, class Vector>
  FASTPOOL_INLINE Vector load(int64_t at, int64_t count) const {
    return std::bit_cast<Vector>(load_within<Lane>(winners, size, at, count));
  }

  FASTPOOL_INLINE Targets pixels_after(int64_t first, int64_t at, int64_t count) const {
    if constexpr (sizeof(Winner) == sizeof(BandPlace)) {
      return load<int32_t, Targets>(at, count) - static_cast<BandPlace>(first);
    } else {
      const auto half = [&](int64_t skipped) FASTPOOL_INLINE_LAMBDA {
        return std::bit_cast<Vectorized<int32_t>>(
            load<int64_t, Native<uint64_t>>(std::min(at + skipped, size), count - skipped) -
            static_cast<uint64_t>(first));
      };
      const auto [a, b] = std::array{half(0), half(kTargets / 2)};
      const auto low = std::bit_cast<Targets>(sort_unzipped(unzip<0>(a, b)));
      const auto high = std::bit_cast<Targets>(sort_unzipped(unzip<1>(a, b)));
      return low | std::bit_cast<Targets>(high != 0);
    }
  }
};

}  // namespace fastpool::cpu::CPU_CAPABILITY
