// Every tuned constant of the CUDA kernels. They hold for kinds of shape, and but for those
// of transpositions they come from an H100.
#pragma once

#include <cstdint>

namespace fastpool::cuda::tuning {

// Small blocks spread the last wave evenly, and no plain kernel shares anything within one.
constexpr int kBlockThreads = 128;
// About what a large GPU holds at once. Fewer threads than this leave its memory idle.
#ifndef FASTPOOL_RESIDENT_THREADS
#define FASTPOOL_RESIDENT_THREADS 262144
#endif
constexpr int64_t kResidentThreads = FASTPOOL_RESIDENT_THREADS;
// The widest load that one thread can make.
constexpr int kPackBytes = 16;
// Wider packs of bytes would spill their states out of the registers.
constexpr int kMostPackElements = 8;
// Even 8-byte elements need this many planes in a pack to hide the arithmetic of their windows.
constexpr int kFewestPackPlanes = 4;
// This many planes of halves are whole 32-byte sectors.
constexpr int kSectorPlanes = 16;

// A source that must be copied goes through this much memory at a time, which stays in L2.
constexpr int64_t kMostCopiedBytes = kResidentThreads * 64;

// The most terms of a plain running sum, which then drifts no more than torch's own. Longer ones
// are shared among workers, or carry their rounding errors along and settle them this often.
constexpr int64_t kLongestRunningSum = 64;
constexpr uint32_t kSettledTerms = 16;

// Halves from two planes fill a register, but overlapping gradients need too many of those.
constexpr int strip_planes(int element_bytes, int stride, bool forward) {
  return element_bytes < 4 && (forward || stride > 1) ? 2 : 1;
}
// The rows of a strip. Overlapping windows share more in a longer one, and a thread with single
// elements needs more of them to have enough loads in flight.
constexpr int strip_rows(int stride, bool packed) {
  if (stride == 1) return packed ? 4 : 8;
  return packed ? 1 : 2;
}
// Backward, single elements share their readers among more rows, while those fit the registers.
constexpr int backward_strip_rows(int kernel, int stride, bool deep, bool packed) {
  if (!packed && kernel == 5) return 4;
  return !packed && kernel == 3 && stride == 2 && !deep ? 4 : strip_rows(stride, packed);
}
// Left alone, the compiler starts every load of such a strip at once, and few threads then fit.
constexpr int kResidentBackwardStrips = 6;
// A strip repeats for each tap of the depth, which only pays for a few.
constexpr int64_t kMostStripDepth = 8;

// The taps that a stencil keeps in registers: a window of 3 by 3, or two readers on each of 3 axes.
constexpr int kStencilTaps = 9;
// Forward, taps come from memory and must overlap. Backward, most results have one, from the cache.
constexpr int stencil_batch(bool forward) {
  return forward ? 3 : 1;
}
// Listing the taps costs as much as a few planes, and after many it no longer shows.
constexpr int64_t kFewestStencilPlanes = 2;
constexpr int64_t kMostStencilPlanes = 16;

// A thread's neighbouring results on one axis of a tile. Longer runs would fit few windows.
constexpr int kRun = 8;
// The gradients that a run loads before it routes them, so that it waits for memory less often.
constexpr int kRoutedBatch = 4;
// Four such blocks fill a multiprocessor's registers. Smaller ones do no better.
constexpr int kTileThreads = 256;
constexpr int kResidentTiles = 4;
// All the shared memory that a block gets without asking. Larger tiles idle fewer threads.
constexpr int64_t kTileBytes = 49152;
// Beyond this width, more rows are better: they find the rows that they share in L1.
constexpr int64_t kTileColumns = 256;
// Neighbouring tiles both pool the columns that their windows share; this bounds that waste.
constexpr int64_t kTileWindows = 4;
// A tile reads whole cache lines of channels if it can, and whole sectors otherwise.
constexpr int64_t kTileChannels = 32;
constexpr int64_t kFewestTileChannels = 16;
// About what a large GPU runs at once. Small tensors get smaller tiles to make up this number.
constexpr int64_t kFewestTiles = (kResidentThreads - 1) / 512 + 1;
// A tile takes single elements, so one of its taps costs as much as this many taps of a pack.
constexpr double kPlaneTapsPerTileTap = 3;
constexpr double kChannelTapsPerTileTap = 6;
// Its two trips through shared memory, in its own taps.
constexpr double kTileOverheadTaps = 4;

// The loads that each thread of a transposition has in flight.
constexpr int kTransposedBatch = 8;
// A smaller matrix would leave most of a block idle, and the cache serves its scattered reads.
constexpr int64_t kFewestTransposed = 512;

// A general thread takes more rows until it has this many taps, to share its set-up among them.
constexpr int64_t kGeneralTaps = 32;
// Rows of single elements that are written at different times split their sectors.
constexpr int64_t kGeneralTapsApart = 4;
// From here on, the channels of a pixel are a row of their own, and a thread walks along the axis.
constexpr int64_t kFewestRowChannels = 32;

// The taps that a worker loads before it takes them: about 16 accesses in flight at most.
constexpr int reduced_batch(int accesses) {
  return accesses > 4 ? 2 : 4;
}
// Sums cannot give a small batch more workers, which would reorder them. With this few threads,
// each has the registers to keep this many times the loads in flight instead.
constexpr int64_t kMostDeepThreads = kResidentThreads / 4;
constexpr int kDeepBatches = 4;
// The most workers that meet in shared memory.
constexpr int64_t kMostGroupThreads = 512;
// Workers keep several loads in flight, so fewer fill the GPU, and those have less to merge.
constexpr int64_t kReducingThreads = int64_t{128} << 10;
// A second launch only pays if it makes a window's workers more than this many times as many.
constexpr int64_t kFewestFillingParts = 2;
// From this distance between windows, consecutive threads should read one window, not one each.
constexpr int64_t kFewestReducedColumns = 8;
// A worker's fewest taps, a batch or more, below which merging costs more than it saves.
constexpr int64_t kFewestWorkerTaps = 6;
// The fewest that a sum aims for in any batch, which about fills the GPU in a usual one.
constexpr int64_t kUsualWorkerTaps = 24;
// Neighbouring channel packs in a block of workers: 128 bytes, or one full memory transaction.
constexpr int64_t kSideBySide = 8;

// One thread unpools a whole cell, so larger ones would leave most of the GPU idle.
constexpr int64_t kMostCellElements = 128;

}  // namespace fastpool::cuda::tuning
