// Every tuned constant of the CUDA kernels. They hold for kinds of shape.
#pragma once

#include <cstdint>

namespace fastpool::cuda::tuning {

// Small blocks spread the last wave evenly, and no plain kernel shares anything within one.
constexpr int kBlockThreads = 128;
// The most workers that meet in shared memory.
constexpr int kGroupBlockThreads = 256;
// The widest load that one thread can make.
constexpr int kPackBytes = 16;
// Wider packs of bytes would spill their states out of the registers.
constexpr int kMostPackElements = 8;
// About what a large GPU holds at once. Fewer threads than this leave its memory idle.
constexpr int64_t kResidentThreads = int64_t{256} << 10;

// The rows of a strip. Overlapping windows share more in a longer one, and a thread with single
// elements needs more of them to have enough loads in flight.
constexpr int strip_rows(int stride, bool packed) {
  if (stride == 1) return packed ? 4 : 8;
  return packed ? 1 : 4;
}
// A strip repeats for each tap of the depth, which only pays for a few.
constexpr int64_t kMostStripDepth = 8;

// The neighbours that share the middle of their windows; a window must be at least this long.
constexpr int slide_results(bool packed) {
  return packed ? 4 : 6;
}
// One pass for each axis costs a round trip through memory, worth about this many cached loads.
constexpr int64_t kLoadsPerPass = 8;

// A general thread takes more rows until it has this many taps, to share its set-up among them.
constexpr int64_t kGeneralTaps = 8;

// From this many taps in a row, consecutive threads should read one window, not one each.
constexpr int64_t kFewestReducedColumns = 16;
// A worker's fewest taps, below which meeting the others costs more than it saves.
constexpr int64_t kFewestWorkerTaps = 8;
// A worker's most taps, which bounds the error of its running sum.
constexpr int64_t kMostWorkerTaps = 64;
// Neighbouring channel packs in a block of workers: 128 bytes, or one full memory transaction.
constexpr int64_t kSideBySide = 8;

}  // namespace fastpool::cuda::tuning
