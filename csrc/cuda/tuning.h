// Every tuned constant of the CUDA kernels. They hold for kinds of shape.
#pragma once

#include <cstdint>

namespace fastpool::cuda::tuning {

// Small blocks spread the last wave evenly, and no plain kernel shares anything within one.
constexpr int kBlockThreads = 128;
// The widest load that one thread can make.
constexpr int kPackBytes = 16;
// Wider packs of bytes would spill their states out of the registers.
constexpr int kMostPackElements = 8;
constexpr int kFewestPackPlanes = 4;

// The rows of a strip. Overlapping windows share more in a longer one, and a thread with single
// elements needs more of them to have enough loads in flight.
constexpr int strip_rows(int stride, bool packed) {
  if (stride == 1) return packed ? 4 : 8;
  return packed ? 1 : 4;
}
constexpr int backward_strip_rows(int stride, bool packed) {
  if (stride == 1) return packed ? 4 : 8;
  return packed ? 1 : 4;
}
// A strip repeats for each tap of the depth, which only pays for a few.
constexpr int64_t kMostStripDepth = 8;

constexpr int kRun = 8;
constexpr int kRoutedBatch = 4;
constexpr int kPhaseThreadsBound = 256;
constexpr int64_t kTileThreads = 256;
constexpr int64_t kTileBytes = 32768;
constexpr int64_t kTileColumns = 256;
constexpr int64_t kTileWindows = 4;
constexpr int64_t kTileChannels = 32;
constexpr int64_t kFewestTileChannels = 16;
constexpr int64_t kFewestTiles = 512;
constexpr int64_t kTilesFractional = 1;
constexpr int64_t kTapsPerTileTap = 2;
constexpr int64_t kPackedTapsPerTileTap = 3;
constexpr int64_t kTileOverheadTaps = 3;

constexpr int64_t kGeneralTaps = 8;
constexpr int64_t kGeneralTapsApart = 8;
constexpr int64_t kGeneralThreads = 262144;
constexpr int64_t kFewestRowChannels = 32;

constexpr int reduced_batch(int accesses) {
  return accesses > 4 ? 2 : 4;
}
constexpr int kGroupThreadsBound = 512;
constexpr int64_t kMostGroupThreads = 512;
constexpr int64_t kReducingThreads = 262144;
constexpr int64_t kFewestFillingParts = 2;
// From this many taps in a row, consecutive threads should read one window, not one each.
constexpr int64_t kFewestReducedColumns = 16;
// A worker's fewest taps, below which meeting the others costs more than it saves.
constexpr int64_t kFewestWorkerTaps = 6;
// A worker's most taps, which bounds the error of its running sum.
constexpr int64_t kMostWorkerTaps = 64;
// Neighbouring channel packs in a block of workers: 128 bytes, or one full memory transaction.
constexpr int64_t kSideBySide = 8;

// One thread unpools a whole cell, so larger ones would leave most of the GPU idle.
constexpr int64_t kMostCellElements = 128;
// Kernels that seldom have work are launched with no more threads than a large GPU holds at once.
constexpr int64_t kStandbyThreads = 262144;

}  // namespace fastpool::cuda::tuning
