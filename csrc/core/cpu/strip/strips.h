// The plan for the small square windows of most networks. A kernel walks one vector of results down
// a band of rows, and keeps in registers the rows that neighbouring windows share.
//
//   source row 0 --+
//   source row 1 --+-- result row 0      Windows of 3 at stride 2: each row is reduced along its
//   source row 2 --+--+                  width once, and row 2 then serves two results.
//   source row 3 -----+-- result row 1
//   source row 4 -----+
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "core/api.h"
#include "core/cpu/runtime/bytes.h"

namespace fastpool::cpu {

struct StripWindow {
  int kernel = 0;
  int stride = 0;
  bool zips = false;  // stride 2 along consecutive elements, so taps are even or odd lanes

  bool operator==(const StripWindow&) const = default;
};

constexpr std::array<StripWindow, 5> kStripWindows{
    {{2, 2, false}, {2, 2, true}, {3, 2, false}, {3, 2, true}, {3, 1, false}}};
constexpr int kMostStripTaps = 3;

// Forward, this tap is real in every window, and needs no mask.
constexpr int middle_tap(int kernel) {
  return (kernel - 1) / 2;
}

// Neighbouring columns that meet the ends of the row in the same way: `cells` of them, each `width`
// elements wide. Places count from the start of a row.
struct Columns {
  int64_t cells = 1;
  int64_t width = 0;
  int64_t result_step = 0;
  int64_t result_at = 0;
  struct Taps {
    int64_t step = 0;
    std::array<int64_t, kMostStripTaps> at{};
  };
  // Backward, the winners are dense wherever their gradients lie.
  Taps sources, winners;

  // For each tap, in the order of a kernel's lanes. Forward, only the first factors are used, and
  // they divide.
  std::array<std::array<std::byte, kMostVectorBytes>, kMostStripTaps> masks;
  std::array<std::array<float, kMostVectorBytes / 2>, kMostStripTaps> factors;
};

// No hardware prefetcher follows a walk down columns, so each step asks for a part of the next
// band, in the order of memory. In a view, `gap` bytes are skipped in every `pitch`.
struct Ahead {
  uintptr_t at = 0;
  uintptr_t run_end = UINTPTR_MAX;
  int64_t gap = 0;
  int64_t pitch = 0;
};

// The same rows of several planes.
struct Band {
  // Places count from the first real row of the first plane. A kernel starts at `first_row`, which
  // may lie before that, and a row is real if it begins before `extent`.
  struct Side {
    int64_t first_row = 0;
    int64_t extent = 0;
    int64_t row_pitch = 0;
    int64_t plane_pitch = 0;
  };
  const void* source = nullptr;
  void* result = nullptr;
  uint8_t* offsets = nullptr;  // laid out as the windows are
  Side sources, results, winners;
  Ahead next_sources;
  uintptr_t next_results = 0;
  int64_t planes = 1;
  int64_t channels = 1;
  int64_t windows = 0;             // down the band
  const float* factors = nullptr;  // for each of those
};

using StripKernel = void (*)(const Problem&, Band&, const Columns&);

// Which of kStripWindows the problem has, if strips can run it.
std::optional<size_t> find_strip_window(const Problem& problem, int vector_bytes);

bool strips_follow_strides(const Problem& problem, int vector_bytes);

void run_strips(const Problem& problem, int vector_bytes, StripWindow window, StripKernel kernel,
                bool is_in_place);

}  // namespace fastpool::cpu
