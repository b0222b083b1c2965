// A table holds the windows of one tile along one axis, in the form that its pass wants. Places
// count from the tile's first source and first result. Passes know no kind of axis. The
// inline capacities spare a small call its allocations.
#pragma once

#include <cstdint>

#include "core/base/small_vector.h"
#include "core/cpu/separable/passes.h"
#include "core/cpu/separable/permutations.h"

namespace fastpool::cpu {

// Neighbouring results whose taps differ only by a steady shift.
struct Run {
  int64_t length = 1;
  int64_t taps = 0;
  int64_t first = 0;
  int64_t advance = 0;  // of `first`, from result to result
  int64_t code = 0;     // of the first tap
  int64_t code_advance = 0;
  int64_t code_step = 0;  // from tap to tap
  // Backward at stride 2: each result is followed by one that reads its last tap alone.
  bool fans = false;
};

// The rows that one result reads.
struct Rows {
  int64_t at = 0;
  int64_t count = 0;
  int64_t step = 0;
  int64_t code = 0;
  int64_t code_step = 0;
  int64_t code_range = 1;
  bool streams = false;
  bool joins = false;
  int64_t branch = 0;  // if not zero, this many rows are folded at a time

  bool stream_at(int64_t width) const { return streams && width >= tuning::kShortestRun; }
  bool join_at(int64_t width) const {
    return joins && step == width && count >= tuning::kFewestJoinedRows;
  }
};

// The taps of every result, or at stride 2 backward of every other one, ignoring the row's ends.
struct Phase {
  int taps = 0;
  int64_t first = 0;
  int64_t code = 0;
};

// For `Choice::kAlong`. Vectors outside [inside_begin, inside_end) are at the edges. Each has, in
// `edges` and for each phase, a vector of first codes and then a mask for each tap.
struct Shifts {
  int source_stride = 1;
  int phase_count = 1;
  std::array<Phase, 2> phases;
  int64_t vectors = 0;
  int64_t inside_begin = 0;
  int64_t inside_end = 0;
  SmallVector<std::byte, 512> edges;
  // With codes that are indices, where the first window starts.
  bool adds_origin = false;
  int64_t origin = 0;
};

struct Table {
  Span<int64_t> sources, results;
  int64_t step = 1;  // from tap to tap
  int64_t code_step = 0;
  int64_t code_range = 1;
  int64_t most_taps = 0;
  int64_t sources_read = 0;  // up to the last that is a tap, which a dilation may leave far short
  SmallVector<Run, 4> runs;  // all of length 1 for a pass that slides
  int64_t first_pivot = 0;
  bool is_long = false;
  bool has_short_runs = false;
  bool streams = false;
  bool joins = false;
  bool merges = false;
  int64_t fewest_turned_rows = 0;
  int64_t most_turned_rows = 0;
  Shifts shifts;
  Permutations permutations;
  // This axis's factor in the divisor of each of the tile's windows, in the type of a lane.
  SmallVector<std::byte, 128> counts;
  // With few channels the width repeats each count for them, so that a row is one loop.
  bool counts_each_channel = false;

  // The pivot of the sliding windows that begin with this one.
  int64_t pivot_from(const Run* run) const {
    return run == runs.data() ? first_pivot : run->first + run->taps;
  }
};

// The run of result `x` alone. The table must have its sources and its code step.
FASTPOOL_INLINE Run run_of(const Table& table, const Axis<int64_t>& axis, Direction to, int64_t x,
                           bool has_code) {
  const Span<int64_t> span = axis.span(to, x);
  Run run{.taps = span.count};
  if (span.count > 0) run.first = span.first - table.sources.first;
  if (span.count > 0 && has_code) {
    run.code = axis.code(to, x, span.first);
    run.code_step = axis.is_regular() || to == Direction::kForward || span.count == 1
                        ? table.code_step
                        : axis.code(to, x, span.first + 1) - run.code;
  }
  return run;
}

// For a regular axis, forward or at stride 1, where result `x` has `taps` real taps.
int64_t last_with_same_taps(const Axis<int64_t>& axis, Direction to, int64_t x, int64_t taps);

// For the backward of an axis without a dilation.
int64_t last_with_same_readers(const Axis<int64_t>& axis, int64_t x);

// How many windows lie between the pivots of a pass that slides along a whole axis.
int64_t windows_per_pivot(const AxisShape<int64_t>& axis, Direction to);

void fill_table(Table& table, const Axis<int64_t>& axis, Direction to, const Pass& pass,
                VectorShape vectors);

void fill_counts(Table& table, int a, const Problem& problem, VectorShape vectors,
                 bool pixels_touch);

}  // namespace fastpool::cpu
