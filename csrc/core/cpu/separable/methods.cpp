#include "core/cpu/separable/methods.h"

#include "core/cpu/separable/permutations.h"
#include "core/cpu/tuning.h"

namespace fastpool::cpu {
namespace {

bool has_steady_shifts(const AxisShape<int64_t>& axis, Direction to) {
  const bool takes_fours = to == Direction::kForward && axis.kernel == 4 && axis.stride == 4;
  return axis.is_regular() &&
         (axis.stride == 1 || ((axis.stride == 2 || takes_fours) && axis.dilation == 1));
}

bool halves_by_short_windows(const AxisShape<int64_t>& axis) {
  return axis.is_undilated() && axis.stride == 2 && (axis.kernel == 2 || axis.kernel == 3);
}

}  // namespace

Methods::Methods(const Problem& problem, VectorShape vectors)
    : geometry_(problem.geometry),
      to_(problem.direction),
      vectors_(vectors),
      adds_(problem.adds()),
      planes_(geometry_.samples != nullptr ? 1 : (adds_ ? problem.sample_outer : geometry_.outer)),
      routes_(vectors.has_code && !forward()) {}

Pass Methods::pass_for(int a) const {
  const Shape& axis = geometry_.axes[a];
  const bool overlaps = axis.is_undilated() && axis.output > 1 && axis.kernel > axis.stride;
  const bool fills_vectors = a != kWidth || !has_few_channels(geometry_, vectors_);
  const int64_t taps_per_stride =
      forward() && fills_vectors ? tuning::kSlideTapsPerStride : tuning::kFewestSlideTaps;
  const int64_t fewest_taps = tuning::kFewestSlideTaps + taps_per_stride * (axis.stride - 1);
  bool slides =
      !routes_ && overlaps && takes(Choice::kSlide, possible_and(axis.kernel >= fewest_taps));
  const Choice method = method_for(a, slides);
  slides = slides && (fills_vectors || method == Choice::kTurn);
  const bool fans =
      !forward() && !slides && method == Choice::kAcross && halves_by_short_windows(axis);
  const int64_t taps = forward() ? axis.kernel : ceil_div(axis.kernel, axis.stride);
  return {.axis = a,
          .method = method,
          .row = geometry_.inner,
          .fewest_turned_rows = fewest_turned_rows(axis),
          .most_turned_rows = most_turned_rows(axis, slides),
          .slides = slides,
          .keeps_pivots = slides && adds_ && is_line() && method == Choice::kTurn,
          .is_long = slides && taps > tuning::kLongestRunningSum,
          .fans = fans};
}

bool Methods::shrinks_much(int a) const {
  const Shape& axis = geometry_.axes[a];
  return static_cast<double>(axis.input) >=
         tuning::kFewestRowsToMerge * static_cast<double>(axis.output);
}

bool Methods::may_defer_width() const {
  return vectors_.has_code && forward() && has_few_channels(geometry_, vectors_) &&
         (shrinks_much(kHeight) || shrinks_much(kDepth));
}

bool Methods::skips_rows() const {
  const auto read = [&](int a) {
    const Shape& axis = geometry_.axes[a];
    return std::min(static_cast<double>(axis.most_taps(to_)) / axis.mean_stride(), 1.0);
  };
  // A long window on each of a few rows has no other way to fill its vectors.
  const bool fills_vectors = 2 * lines_along(kWidth) >= vectors_.lanes ||
                             geometry_.axes[kWidth].kernel <= tuning::kMostShiftedTaps;
  return may_defer_width() && fills_vectors &&
         read(kHeight) * read(kDepth) * tuning::kFewestRowsToMerge < 1;
}

Fit Methods::permute_fit(int a, int64_t row) const {
  const Axis<int64_t>& axis = geometry_.axes[a];
  const int64_t taps = axis.most_taps(to_);
  if (!can_permute(axis, to_, row, vectors_) || (adds_ && !routes_ && taps > tuning::kBranches)) {
    return Fit::kImpossible;
  }
  // Backward, a dilation and a stride put the readers of neighbours far apart.
  if (!forward() && axis.dilation > 1 && axis.stride > 1) return Fit::kPossible;
  const int64_t lines = known_lines(a);
  // The plan of a sum may not know its batch, which may well have more lines.
  const bool knows_batch = !adds_ || is_line();
  const auto turned_lines = static_cast<double>(
      std::clamp<int64_t>(lines, knows_batch ? 1 : vectors_.lanes / 2, vectors_.lanes));
  const double across = crossing_cost(a, row);
  const double turn = turning_cost(axis) * static_cast<double>(row) / turned_lines;
  const double permute = permuting_cost(axis, to_, row, vectors_, lines);
  if (a != kWidth || is_one_run(a)) return possible_and(permute < across);
  return possible_and(permute < std::min(across, turn));
}

bool Methods::rows_share_vectors() const {
  const Shape& width = geometry_.axes[kWidth];
  return vectors_.permute() && lines_in_vector(width.sources(to_), width.results(to_), to_,
                                               geometry_.inner, vectors_) > 1;
}

int64_t Methods::lines_along(int a) const {
  int64_t lines = planes_;
  for (int other = 0; other < a; ++other) {
    lines *= std::min(geometry_.axes[other].input, geometry_.axes[other].output);
  }
  return lines;
}

int64_t Methods::known_lines(int a) const {
  const bool is_lone = is_line() && geometry_.samples == nullptr &&
                       geometry_.axes[a].most_taps(to_) <= tuning::kBranches;
  return is_lone ? geometry_.outer : lines_along(a);
}

double Methods::crossing_cost(int a, int64_t row) const {
  const Shape& axis = geometry_.axes[a];
  const auto taps = static_cast<double>(axis.most_taps(to_));
  const double lone = taps + tuning::kTapsPerLoneResult;
  if (!is_one_run(a)) return lone;
  // The ends of the axis leave each number of taps a run of its own.
  const double runs = forward() && axis.before + axis.after == 0 ? 1 : taps;
  return taps * static_cast<double>(row) / vectors_.lanes +
         runs * (lone + tuning::kTapsPerRun) / static_cast<double>(axis.results(to_));
}

double Methods::turning_cost(const Shape& axis) const {
  const auto turned = [&](int64_t places) {
    const int64_t vectors = ceil_div<int64_t>(places * geometry_.inner, vectors_.lanes);
    return static_cast<double>(vectors * vectors_.lanes) *
           tuning::taps_per_turn(vectors_.are_widest());
  };
  const double line = turned(axis.input) + turned(axis.output) + tuning::kTapsPerTurnedRows;
  return static_cast<double>(axis.most_taps(to_)) +
         line / static_cast<double>(axis.results(to_) * geometry_.inner);
}

int64_t Methods::fewest_turned_rows(const Shape& axis) const {
  const double taps = static_cast<double>(axis.most_taps(to_)) + tuning::kTapsPerLoneResult;
  const auto rows = static_cast<int64_t>(turning_cost(axis) / taps);
  return std::max(std::min<int64_t>(rows, vectors_.lanes / 2),
                  tuning::kFewestTurnedRows * geometry_.inner);
}

int64_t Methods::most_turned_rows(const Shape& axis, bool slides) const {
  // Forward, short regular windows have no work to share, and more rows would only leave L1.
  if (forward() && axis.is_regular() && !slides && !may_defer_width()) return vectors_.lanes;
  const int64_t window = std::min(axis.extent(), axis.input);
  const int64_t columns =
      std::min(axis.input + axis.output, std::max(tuning::kShortestRun, window) * 4);
  const int64_t bytes = columns * geometry_.inner * vectors_.block_lanes() * vectors_.state_bytes();
  const bool gains_much = slides || !forward();
  return bytes <= (gains_much ? tuning::kMostScratchBytes : tuning::kMostTurnedBytes)
             ? vectors_.block_lanes()
             : vectors_.lanes;
}

bool Methods::is_one_run(int a) const {
  const Shape& axis = geometry_.axes[a];
  return axis.is_regular() && axis.stride == 1 && !axis.codes_are_indices && axis.output > 1 &&
         (a != kWidth || (geometry_.inner == 1 ? axis.dilation >= vectors_.lanes
                                               : axis.kernel <= tuning::kMostShiftedTaps));
}

bool Methods::gains_from_turning(bool slides) const {
  const Shape& axis = geometry_.axes[kWidth];
  const int64_t inner = geometry_.inner;
  if (is_one_run(kWidth) || (inner > 1 && axis.output == 1)) return false;
  if (slides) return true;
  // A turn moves every element of a row, even where the windows skip most of them.
  const double taps =
      static_cast<double>(axis.most_taps(Direction::kForward)) * static_cast<double>(axis.output);
  if (forward() && taps * tuning::kTurnedPerTap < static_cast<double>(axis.input * inner))
    return false;
  // `across` has loops of its own for the shortest windows, and copies the gradient of long ones.
  const bool repeats = !forward() && inner > 1 && lines_along(kWidth) < vectors_.lanes &&
                       axis.mean_stride() >= tuning::kFewestRepeats;
  if (repeats || (halves_by_short_windows(axis) && 3 * inner > vectors_.lanes)) return false;
  return turning_cost(axis) * static_cast<double>(inner) / vectors_.lanes <=
         2 * crossing_cost(kWidth, inner);
}

Choice Methods::method_for(int a, bool slides) const {
  if (a != kWidth || !has_few_channels(geometry_, vectors_)) return Choice::kAcross;
  const Axis<int64_t>& axis = geometry_.axes[a];
  const bool has_one_channel = geometry_.inner == 1;
  const bool has_few_taps = axis.kernel <= tuning::kMostShiftedTaps;
  const auto along = [&] {
    const bool fits = has_one_channel && axis.output > 1 && has_steady_shifts(axis, to_) &&
                      axis.extent() <= tuning::kLongestShift;
    return fits ? possible_and(has_few_taps && !skips_rows() &&
                               !(2 * axis.input <= vectors_.lanes && may_defer_width()) &&
                               !(vectors_.are_widest() && rows_share_vectors()))
                : Fit::kImpossible;
  };
  const auto reduce = [&] {
    const bool fits = has_one_channel && forward() && axis.dilation == 1 &&
                      shortest_window(axis) >= vectors_.lanes;
    if (!fits) return Fit::kImpossible;
    // Uneven windows are reduced one at a time, which the shortest do not pay for.
    const bool turns_better =
        !axis.is_regular() && lines_along(a) >= vectors_.lanes &&
        shortest_window(axis) < tuning::kFewestReducedVectors * vectors_.lanes;
    return possible_and(!slides && !turns_better && !skips_rows());
  };
  const auto spread = [&] {
    if (!has_one_channel || forward() || routes_ || axis.dilation > 1) return Fit::kImpossible;
    const bool has_few_lines = known_lines(a) < vectors_.lanes;
    int64_t fewest_copies =
        has_few_lines ? tuning::kFewestSpreadCopies : int64_t{4} * vectors_.lanes;
    if (axis.is_whole()) fewest_copies = vectors_.lanes;
    return possible_and(!slides && axis.input / axis.output >= fewest_copies);
  };
  const auto permute = [&] {
    const Fit fit = permute_fit(a, geometry_.inner);
    return slides ? std::min(fit, Fit::kPossible) : fit;
  };
  const auto turn = [&] { return possible_and(gains_from_turning(slides)); };
  return choose({{Choice::kAlong, along},
                 {Choice::kReduce, reduce},
                 {Choice::kSpread, spread},
                 {Choice::kPermute, permute},
                 {Choice::kTurn, turn},
                 {Choice::kAcross, [] { return Fit::kBest; }}});
}

int64_t Methods::shortest_window(const Axis<int64_t>& axis) {
  if (axis.kind == AxisKind::kAdaptive) return axis.input / axis.output;
  return std::min(axis.window(0).count, axis.window(axis.output - 1).count);
}

}  // namespace fastpool::cpu
