#include "core/cpu/separable/table.h"

#include <cstring>

#include "core/base/element.h"
#include "core/cpu/vec/shuffle_order.h"

namespace fastpool::cpu {
namespace {

// Calls `fill(axis, to)`. An adaptive axis is listed a window at a time, so it gets code of its
// own.
template <class Fill>
[[gnu::flatten]] void with_known_axis(const Axis<int64_t>& axis, Direction to, Fill fill) {
  if (axis.kind != AxisKind::kAdaptive) return fill(axis, to);
  if (to == Direction::kForward) return fill(axis.known_adaptive(), Direction::kForward);
  fill(axis.known_adaptive(), Direction::kBackward);
}

bool extend(Run& run, const Run& next) {
  if (run.taps != next.taps || run.code_step != next.code_step || run.fans != next.fans) {
    return false;
  }
  if (run.length == 1) {
    run.advance = next.first - run.first;
    run.code_advance = next.code - run.code;
  } else if (next.first != run.first + run.length * run.advance ||
             next.code != run.code + run.length * run.code_advance) {
    return false;
  }
  ++run.length;
  return true;
}

// The last result after `x` that is sure to continue a run in which `x` and the one before it are.
int64_t end_of_steady(const Axis<int64_t>& axis, Direction to, const Run& run, int64_t x) {
  if (run.length < 2 || run.fans) return x;
  const bool forward = to == Direction::kForward;
  if (axis.is_regular() && run.taps > 0 && (forward || axis.stride == 1) &&
      run.advance == axis.stride) {
    return last_with_same_taps(axis, to, x, run.taps);
  }
  if (forward) return x;
  if (axis.dilation > 1 || run.advance != 0) return x;
  return last_with_same_readers(axis, x);
}

void fill_runs(Table& table, const Axis<int64_t> axis, Direction to, const Pass pass,
               bool has_code) {
  table.runs.clear();
  if (pass.slides) table.runs.reserve(table.results.count);
  const int64_t end = table.results.first + table.results.count;
  int64_t most_taps = 0;
  int64_t sources_read = 0;
  Run run{.length = 0};
  const auto finish_run = [&] {
    if (run.length == 0) return;
    table.runs.push_back(run);
    most_taps = std::max(most_taps, run.taps);
    const int64_t first = run.first + std::max<int64_t>((run.length - 1) * run.advance, 0);
    if (run.taps > 0)
      sources_read = std::max(sources_read, first + (run.taps - 1) * table.step + 1);
  };
  for (int64_t x = table.results.first; x < end; ++x) {
    Run next = run_of(table, axis, to, x, has_code);
    // The first tap of a window, whose second is in this tile too.
    next.fans = axis.is_regular() && pass.fans && next.taps == axis.kernel - 1 && x + 1 < end &&
                axis.start(table.sources.first + next.first + next.taps - 1) == x;
    x += next.fans ? 1 : 0;
    if (pass.slides || run.length == 0 || !extend(run, next)) {
      finish_run();
      run = next;
      continue;
    }
    const int64_t last = std::clamp(end_of_steady(axis, to, run, x), x, end - 1);
    run.length += last - x;
    x = last;
  }
  finish_run();
  table.sources_read = sources_read;
  table.has_short_runs = !pass.fans && most_taps <= tuning::kBranches &&
                         std::ssize(table.runs) * tuning::kShortRun > table.results.count;
}

// The pivot that result `x` has in a pass over the whole axis.
int64_t pivot_of(const Axis<int64_t>& axis, Direction to, int64_t x) {
  const int64_t period =
      windows_per_pivot(axis, to) * (to == Direction::kForward ? axis.stride : 1);
  const int64_t first = axis.span(to, 0).count;
  const int64_t passed = ceil_div(std::max<int64_t>(axis.span(to, x).first + 1 - first, 0), period);
  return std::min(first + passed * period, axis.sources(to));
}

Phase phase_at(const Table& table, const Axis<int64_t>& axis, Direction to, int64_t x) {
  if (to == Direction::kForward) {
    return {static_cast<int>(axis.kernel), axis.start(x) - table.sources.first, 0};
  }
  // The last tap that any window has on input `x`, which belongs to the earliest such window.
  const int64_t taps_behind = axis.kernel - 1 - (x + axis.before) % axis.stride;
  if (taps_behind < 0) return {};
  const int64_t tap = axis.kernel - 1 - taps_behind % axis.stride;
  const int64_t reader = (x + axis.before - tap * axis.dilation) / axis.stride;
  return {static_cast<int>(tap / axis.stride + 1), reader - table.sources.first, tap};
}

class EdgeWriter {
 public:
  EdgeWriter(Table& table, Direction to, VectorShape vectors)
      : table_(table), shifts_(table.shifts), to_(to), vectors_(vectors) {}

  bool is_inside(int64_t vector) const {
    const int64_t first = vector * vectors_.lanes;
    const int64_t last = first + vectors_.lanes - 1;
    if ((last + 1) * shifts_.phase_count > table_.results.count) return false;
    return std::all_of(shifts_.phases.begin(), shifts_.phases.end(), [&](const Phase& phase) {
      return phase.taps == 0 || (is_real(phase, first, 0) && is_real(phase, last, phase.taps - 1));
    });
  }

  void append(int64_t vector) {
    for (int p = 0; p < shifts_.phase_count; ++p) {
      const Phase& phase = shifts_.phases[p];
      append_lanes(vector, [&](int64_t result) {
        // A window of nothing but the lowest value is won by its first real tap.
        int tap = 0;
        if (to_ == Direction::kForward && vectors_.has_code) {
          while (tap + 1 < phase.taps && !is_real(phase, result, tap)) ++tap;
        }
        return phase.code + tap * table_.code_step;
      });
      for (int tap = 0; tap < phase.taps; ++tap) {
        append_lanes(vector, [&](int64_t result) { return is_real(phase, result, tap) ? -1 : 0; });
      }
    }
  }

 private:
  bool is_real(const Phase& phase, int64_t result, int tap) const {
    const int64_t source = result * shifts_.source_stride + phase.first + tap * table_.step;
    return source >= 0 && source < table_.sources.count;
  }

  template <class Function>
  void append_lanes(int64_t vector, Function value_of) {
    const size_t start = shifts_.edges.size();
    shifts_.edges.resize_for_overwrite(start +
                                       static_cast<size_t>(vectors_.lanes) * vectors_.lane_bytes);
    write_lanes(shifts_.edges.data() + start, vectors_.lanes, vectors_.lane_bytes,
                shifts_.source_stride > 1,
                [&](int element) { return value_of(vector * vectors_.lanes + element); });
  }

  const Table& table_;
  Shifts& shifts_;
  Direction to_;
  VectorShape vectors_;
};

void fill_shifts(Table& table, const Axis<int64_t>& axis, Direction to, VectorShape vectors) {
  Shifts& shifts = table.shifts;
  const int stride = static_cast<int>(axis.stride);
  shifts.source_stride = to == Direction::kForward ? stride : 1;
  shifts.phase_count = to == Direction::kForward ? 1 : stride;
  for (int p = 0; p < shifts.phase_count; ++p) {
    shifts.phases[p] = phase_at(table, axis, to, table.results.first + p);
  }
  shifts.adds_origin = axis.codes_are_indices;
  shifts.origin = axis.start(table.results.first);
  shifts.vectors = ceil_div(table.results.count, int64_t{vectors.lanes} * shifts.phase_count);

  EdgeWriter edges(table, to, vectors);
  int64_t& begin = shifts.inside_begin = 0;
  int64_t& end = shifts.inside_end = shifts.vectors;
  while (begin < end && !edges.is_inside(begin)) ++begin;
  while (begin < end && !edges.is_inside(end - 1)) --end;
  shifts.edges.clear();
  for (int64_t vector = 0; vector < begin; ++vector) edges.append(vector);
  for (int64_t vector = end; vector < shifts.vectors; ++vector) edges.append(vector);
}

}  // namespace

int64_t last_with_same_readers(const Axis<int64_t>& axis, int64_t x) {
  // They stay the same until the first of them ends or another begins.
  const Span<int64_t> readers = axis.readers(x);
  const int64_t next = readers.first + readers.count;
  const int64_t next_start = next < axis.output ? axis.start(next) : axis.input;
  const int64_t first_end = readers.count > 0 ? axis.end(readers.first) : axis.input;
  return std::min({next_start, first_end, axis.input}) - 1;
}

int64_t last_with_same_taps(const Axis<int64_t>& axis, Direction to, int64_t x, int64_t taps) {
  // The same taps are real until the last of them leaves the axis, or an earlier one enters it.
  const int64_t first = axis.span(to, x).first;
  const int64_t earliest =
      to == Direction::kForward ? axis.start(x) : x + axis.before + 1 - axis.extent();
  int64_t room = axis.sources(to) - 1 - first - (taps - 1) * axis.dilation;
  if (first > earliest) room = std::min(room, axis.dilation - 1 - first);
  return x + room / axis.stride;
}

int64_t windows_per_pivot(const AxisShape<int64_t>& axis, Direction to) {
  return to == Direction::kForward ? ceil_div(axis.kernel, axis.stride) : axis.kernel / axis.stride;
}

void fill_table(Table& table, const Axis<int64_t>& axis, Direction to, const Pass& pass,
                VectorShape vectors) {
  table.step = axis.step(to);
  table.code_range = axis.weight;
  table.streams = pass.streams;
  table.joins = pass.joins;
  table.merges = pass.merges;
  table.fewest_turned_rows = pass.fewest_turned_rows;
  table.most_turned_rows = pass.most_turned_rows;
  table.most_taps = std::min(axis.most_taps(to), table.sources.count);
  if (to == Direction::kForward) {
    table.code_step = axis.weight * (axis.codes_are_indices ? axis.dilation : 1);
  } else {
    table.code_step = -axis.weight * (table.step * axis.stride / axis.dilation);
  }
  if (pass.method == Choice::kAlong) {
    fill_shifts(table, axis, to, vectors);
  } else if (pass.method == Choice::kPermute) {
    fill_permutations(table, axis, to, pass, vectors);
  } else {
    with_known_axis(axis, to, [&](const Axis<int64_t>& known, Direction direction) {
      fill_runs(table, known, direction, pass, vectors.has_code);
    });
  }
  if (!pass.slides) return;
  const Run& first = table.runs[0];
  table.is_long = pass.is_long;
  table.first_pivot = pass.keeps_pivots && first.taps > 0
                          ? pivot_of(axis, to, table.results.first) - table.sources.first
                          : first.first + first.taps;
}

void fill_counts(Table& table, int a, const Problem& problem, VectorShape vectors,
                 bool pixels_touch) {
  const Span<int64_t> windows =
      problem.direction == Direction::kForward ? table.results : table.sources;
  const int64_t inner = problem.geometry.inner;
  const Axis<int64_t>& axis = problem.geometry.axes[a];
  table.counts_each_channel =
      a == kWidth && pixels_touch &&
      inner < std::min<int64_t>(vectors.block_lanes(), tuning::kChannelGroup);
  const int64_t copies = table.counts_each_channel ? inner : 1;
  for_any_type(problem.dtype, [&]<class T> [[gnu::flatten]] () {
    table.counts.resize_for_overwrite((windows.count * copies + vectors.lanes) * sizeof(Wide<T>));
    std::byte* out = table.counts.data();
    const auto append = [&](int64_t times, int64_t value) {
      const auto count = static_cast<Wide<T>>(value);
      for (; times > 0; --times, out += sizeof(count)) std::memcpy(out, &count, sizeof(count));
    };
    const int64_t end = windows.first + windows.count;
    with_known_axis(axis, Direction::kForward, [&](const Axis<int64_t> known, Direction to) {
      for (int64_t o = windows.first; o < end; ++o) {
        const int64_t taps = known.window(o).count;
        if (!known.is_regular()) {
          append(copies, taps);  // it has no padding
          continue;
        }
        const int64_t last =
            taps == known.kernel ? std::min(last_with_same_taps(known, to, o, taps), end - 1) : o;
        append((last + 1 - o) * copies, problem.divisor.count(known, o));
        o = last;
      }
    });
    append(vectors.lanes, 1);
  });
}

}  // namespace fastpool::cpu
