// Every tuned constant of the CPU kernels. They hold for kinds of shape, on a core with 32 KB of
// L1 and 512 KB of L2 or more.
//
// The figure beside one is what it gains on the call that depends on it most, of 317 standard and
// random calls on 2 Zen 5 cores: against the worse of 8 times and an eighth of its value, or
// against leaving out the path that it opens. Those with no figure shape the code itself, bound an
// error, or are terms of a cost model.
#pragma once

#include <cstdint>

namespace fastpool::cpu::tuning {

// What a tile keeps between passes. Fitting L1 loses more to short loops than it wins.
constexpr int64_t kScratchBytes = int64_t{64} << 10;  // 3.1x
// Beyond half of L2, short strided runs of channels are the smaller evil.
constexpr int64_t kMostScratchBytes = int64_t{256} << 10;  // 2.1x
// Elements that a tile reads and writes: enough to hide its set-up, and few enough that one image
// feeds many cores.
constexpr int64_t kTileElements = int64_t{64} << 10;  // 2.2x
// Waking a thread costs about as much as moving this many elements.
constexpr int64_t kThreadElements = int64_t{24} << 10;  // 1.3x
// A thread takes one part in this many of what is left: few shares, and small ones at the end.
constexpr int64_t kSharesOfRest = 3;  // 1.3x
// Neighbouring tiles both compute the rows that their windows share; this bounds that waste.
constexpr int64_t kRowsPerSharedRow = 4;  // 2.1x
// Hardware prefetchers need runs of this many elements to get ahead.
constexpr int64_t kShortestRun = 512;  // 2.8x
// They also stop at each page, so a pass asks for its tensors this far ahead itself.
constexpr int64_t kStreamAheadBytes = 4096;
// A stream that has L1 to itself can go further.
constexpr int64_t kLoneStreamAheadBytes = 8192;  // 1.3x
// Fewer rows than this are read side by side as quickly as one after another.
constexpr int64_t kFewestStreamedRows = 5;  // 1.2x
// Streams gain nothing if a greater share of each window is in cache from the last one.
constexpr double kMostStreamedOverlap = 0.3;  // 1.4x
// Streams need whole pixels, and touch each partial result only twice, so those may fill L2.
constexpr int64_t kMostStreamedScratchBytes = int64_t{512} << 10;  // 1.8x
// Channels are never split finer than this, which is whole cache lines in every type.
constexpr int64_t kChannelGroup = 64;
// The indices that are matched to their cells at one time, with their tables, should stay in L1.
constexpr int64_t kCellChunk = 1024;  // 1.4x
// With fewer indices in a vector, matching them is slower than following each.
constexpr int kFewestIndexLanes = 4;  // 1.2x
// A gather asks for one element in this many, which reaches most cache lines of small cells.
constexpr int kGathersPerFetch = 4;
// Unpooling has nothing else to share out at batch 1, so it goes down to one cache line of floats.
constexpr int64_t kUnpoolChannels = 16;  // 1.3x
// Enough for a quick memset, and few enough to be in L1 when their values arrive.
constexpr int64_t kUnpoolZerosAhead = int64_t{4} << 10;  // 1.2x
// A band that a scatter zeroes should still be in L1 when the gradients arrive.
constexpr int64_t kScatterElements = int64_t{8} << 10;  // 2.0x
// Where windows are few, bands shrink until they visit one window for this many inputs.
constexpr double kInputsPerVisit = 128;
// Shorter rows of windows would leave too much of a scatter's last vector empty.
constexpr int64_t kFewestScatteredColumns = 32;
// Windows this many strides long share their winner with the next one half of the time.
constexpr double kFewestMergedStrides = 3;
// The gradients that are listed before they are added. They should stay in L1.
constexpr int64_t kListedGradients = 512;
// Inputs for each output, from which a scatter touches little of what it zeroes.
constexpr int64_t kSparseWinners = 32;  // 1.3x
// Tables that a thread keeps for each axis, so that the bands of every plane share them.
constexpr int64_t kCachedTables = 64;  // 1.2x
// A table may have an entry for each result, so this bounds their memory.
constexpr int64_t kCachedResults = int64_t{256} << 10;  // 1.1x
// A line with this many windows to list is cut up, so that more of the work shares each table.
constexpr int64_t kLongTable = 512;

// Sliding costs about three steps an output however long the window, and some bookkeeping.
constexpr int64_t kFewestSlideTaps = 9;  // 5.7x
// Forward, each further step of the stride adds only about this many.
constexpr int64_t kSlideTapsPerStride = 4;
// Sliding sums of more taps than this carry their rounding errors along. Shorter ones drift no
// more than torch's own, and save the work.
constexpr int64_t kLongestRunningSum = 64;
// Up to here, one shifted load for each tap beats transposing the rows to slide along them.
constexpr int64_t kMostShiftedTaps = 11;  // 6.0x
// Lines whose shifted loads are folded side by side, as far as the registers go.
constexpr int lines_along(bool needs_two_vectors) {
  return needs_two_vectors ? 2 : 4;
}
// The furthest that shifted loads reach beyond a row, and so the margin around scratch memory.
constexpr int64_t kLongestShift = 64;
// A max backward, in the time of a tap on a whole vector: a result of the passes, and one window of
// a scatter. Among channels that also pays for each of the window's inputs, up to a limit.
constexpr double kTapsPerRoutedResult = 2;  // 5.3x
constexpr double kTapsPerScatter = 1.25;    // 5.2x
constexpr double taps_per_scattered_input(bool adds) {
  return adds ? 3.75 : 1.5;
}
constexpr double kMostTapsPerScatter = 5;
// The elements that are turned in the time of one tap in a vector of its own.
constexpr double kTurnedPerTap = 3;  // 4.7x
// In the time of a tap: a permutation's loads and store, a tap that loads again, turning one
// vector, and storing a result that has a vector to itself.
constexpr double kTapsPerPermutation = 3;
constexpr double kTapsPerReload = 2;
constexpr double taps_per_turn(bool has_widest_vectors) {
  return has_widest_vectors ? 8 : 6;
}
constexpr double kTapsPerLoneResult = 2;
// AVX2 takes several instructions to permute two vectors, and has no quick masked store.
constexpr double kNarrowPermutationFactor = 3;
// A permutation that is repeated less often than this along its line goes down this many lines.
constexpr int64_t kFewestPermutedRepeats = 4;
constexpr int64_t permuted_lines(bool has_widest_vectors) {
  return has_widest_vectors ? 16 : 8;
}
// Without masked stores, only lines with this many results go down together.
constexpr int64_t kFewestUnmaskedResults = 40;
// Beginning on each vector's worth of turned rows.
constexpr double kTapsPerTurnedRows = 60;
// On a few lines, shorter windows are not worth a broadcast each.
constexpr int64_t kFewestSpreadCopies = 8;
// The length of uneven windows from which reducing each beats turning them all.
constexpr int64_t kFewestReducedVectors = 2;
// Beginning a run of results.
constexpr double kTapsPerRun = 6;
// Settling ties by their codes pays where an outer axis has this many inputs for each output.
constexpr double kFewestRowsToMerge = 3.5;
// Putting one result in the table of a permutation.
constexpr double kTapsPerListedResult = 3;
// The width goes first if its windows read this many times fewer vectors than a row has.
constexpr double kFewestSkippedRatio = 2;
// Short windows gain from turning more rows than a vector has only if those stay in L1.
constexpr int64_t kMostTurnedBytes = int64_t{32} << 10;
// Transposing a vector's worth of rows pays once this many of them are real.
constexpr int64_t kFewestTurnedRows = 2;  // 1.6x

// Long windows are summed as a tree with this many branches, which keeps the error near torch's
// cascade sum and the rows in flight within what prefetchers follow. A LongSum settles as often.
constexpr int64_t kBranches = 16;
// The columns of one such tree, so that its levels stay in cache.
constexpr int64_t kTreeColumns = 2048;  // 1.6x
// Rows up to this wide are summed as a tree in registers.
constexpr int64_t kWidestRegisterTree = 64;
// Joining narrow rows ends with a merge for each part, which this many rows pay for.
constexpr int64_t kFewestJoinedRows = 128;  // 2.3x
// Streams gain from joining wider rows too, but more channels than this must be free to share out.
constexpr int64_t kMostJoinedChannels = 128;  // 1.5x
// Independent vectors that hide the latency of one step and share a loop's overhead. Wide vectors
// take fewer, so that the usual 64 channels still fill a block.
constexpr int kBlockVectors = 4;
constexpr int kMostBlockBytes = 128;

// Storing a partial result and loading it again costs about as much as this many taps.
// Narrow vectors take more instructions for each tap.
constexpr int64_t taps_per_store(bool has_widest_vectors) {
  return has_widest_vectors ? 4 : 2;  // 2.3x
}
// Whole windows are running sums, whose error grows with their length.
constexpr int64_t kMostDirectTaps = 32;
// Below this many results, a run's own call costs more than its specialised loop saves.
constexpr int64_t kShortRun = 12;  // 1.9x
// Such short runs share one loop if each result has up to this many vectors.
constexpr int64_t kMostShortRunVectors = 12;
// Copying a finished result beats computing it again once a run has this many elements and copies.
constexpr int64_t kFewestRepeated = 256;  // 1.1x
constexpr int64_t kFewestRepeats = 8;     // 2.7x
// The divisors of small planes are written out once, if they fit L1 and are used this many times.
constexpr int64_t kMostRepeatedDivisors = 4096;
constexpr int64_t kFewestDivisorRepeats = 3;  // 1.3x
// What is copied again and again is made this long, to hide the loop around it.
constexpr int64_t kRepeatedBytes = 512;

// A channel that lasts for fewer elements than this would leave too much of its last vector empty.
constexpr int64_t kFewestBroadcastElements = 64;  // 1.6x
// The terms that one lane adds before they move to a channel's sum in double precision.
constexpr int64_t kLongestLaneSum = 256;
// The parts in which a channel's sums are taken. They follow from the tensor, and not the threads.
constexpr int64_t kMostSummedParts = 64;

// The error of the quick `pow` grows with the exponent; up to here it is a few roundings.
constexpr float kLargestQuickExponent = 8;

// A strip kernel walks down one band, and fetches the next: together they should fit L1.
constexpr int64_t kBandBytes = int64_t{16} << 10;  // 2.1x
// A band of long rows needs a few windows to pay for the start of each column, and more where they
// overlap. Too many evict each other, as their rows tend to lie a multiple of 4 KB apart.
constexpr int64_t fewest_band_windows(int kernel, int stride) {
  return 2 + kernel - stride;
}

// What is rearranged for the kernels at one time: enough to hide a plan, and a small part of L2.
constexpr int64_t kStagedBytes = int64_t{128} << 10;  // 2.4x
// Rows that are nearly empty, or that carry codes, gain from staging even if it outgrows L2.
constexpr int64_t kMostStagedBytes = int64_t{1} << 20;  // 1.3x
// Sums are staged in every batch or in none. One sample alone may then leave half of its group of
// planes empty, or this many bytes of it, which take about as long as the call's own overhead.
constexpr int64_t kMostIdleStagedBytes = int64_t{32} << 10;  // 1.2x
// Planes are staged as channels when their own channels, or their rows, fill less of a vector.
constexpr double kEmptyVectorFraction = 0.5;  // 3.0x
// Rows shorter than this many vectors are mostly edge for a window too long for a strip.
constexpr int64_t kFewestShiftedRowVectors = 2;  // 1.8x
constexpr int64_t kFewestWindowsInRow = 8;
// Gradients are routed as channels only in rows of up to this many vectors: in longer ones, a
// scatter costs less than the transpositions.
constexpr int64_t kMostStagedRouteVectors = 2;  // 1.2x
// So it does where windows do not overlap, or have more inputs each than this.
constexpr int64_t kMostStagedRouteInputs = 5;
// Turning beats staging once each row that is turned stands for this many vectors of the source,
// unless it carries codes.
constexpr int64_t kMostStagedRowVectors = 8;  // 1.5x
// Shorter runs of planes make tiles so small that copying several together is faster.
constexpr int64_t kFewestRunBytes = int64_t{4} << 10;  // 2.8x
// A shorter gap in a view costs less to prefetch than to step over.
constexpr int64_t kFewestSkippedBytes = 64;  // 1.7x
// In a longer run of a view, it hardly matters what is prefetched at its end.
constexpr int64_t kLongestSteppedRun = 8192;  // 1.2x
// A long line is cut into segments of about this many inputs.
constexpr int64_t kSegmentInputs = 512;  // 29x
// Longer windows would make them too long to turn in cache.
constexpr int64_t kLongestSegmentWindow = 1024;  // 1.1x
// A transposition reads or writes this many consecutive elements before it moves to other rows.
constexpr int64_t kTransposedRun = 64;  // 2.3x
// From here on, memcpy's wider vectors pay for calling it.
constexpr int64_t kFewestMemcpyBytes = 256;  // 1.3x
// Fractional windows are gathered this many taps at a time, which stay in L1.
constexpr int64_t kTapsGatheredAtOnce = int64_t{6} << 10;  // 2.9x
// The passes win on a plane whose windows have more taps than this, which pay for its tables.
constexpr double kMostPlaneTapsToGather = 2048;  // 2.4x
// Not so where it has this many inputs for each tap, which the passes would all read.
constexpr double kFewestInputsPerGathered = 8;

}  // namespace fastpool::cpu::tuning
