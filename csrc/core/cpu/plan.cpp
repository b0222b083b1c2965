#include "core/cpu/plan.h"

#include "core/base/element.h"
#include "core/cpu/relayout/staging.h"
#include "core/cpu/runtime/cache_hooks.h"
#include "core/cpu/runtime/threads.h"
#include "core/cpu/scatter/bands.h"
#include "core/cpu/separable/methods.h"
#include "core/cpu/strip/strips.h"
#include "core/cpu/tuning.h"

namespace fastpool::cpu {
namespace {

using Shape = AxisShape<int64_t>;

// Those of the elements themselves, or of floats if they are added.
VectorShape usual_vectors(const Problem& problem, int vector_bytes) {
  const bool adds =
      problem.reduction != Reduction::kExtreme || problem.direction == Direction::kBackward;
  const auto lane_bytes =
      static_cast<int>(std::max(size_of(problem.dtype), adds ? sizeof(float) : 1));
  return {vector_bytes / lane_bytes, lane_bytes, problem.winner_format != Winners::kNone};
}

// Those that the problem's job computes with. A lane with a code must have room for that too.
VectorShape job_vectors(const Problem& problem, int vector_bytes) {
  const bool has_short_codes =
      is_half(problem.dtype) && !problem.by_magnitude && problem.winner_format == Winners::kOffset8;
  if (problem.winner_format == Winners::kNone || has_short_codes) {
    return usual_vectors(problem, vector_bytes);
  }
  const auto lane_bytes = static_cast<int>(wide_size_of(problem.dtype));
  return {vector_bytes / lane_bytes, lane_bytes, true};
}

bool routes(const Problem& problem) {
  return problem.reduction == Reduction::kExtreme && problem.direction == Direction::kBackward;
}

Fit best_if_possible(bool is_possible) {
  return is_possible ? Fit::kBest : Fit::kImpossible;
}

// Windows of one tap, such as those of an adaptive pool to the size that its input has.
bool is_copy(const Problem& problem) {
  const auto needs_more = [&](const Shape& axis) {
    const bool subsamples =
        axis.is_regular() && axis.kernel == 1 && problem.direction == Direction::kForward;
    return !axis.is_identity() && !subsamples;
  };
  const bool keeps_values =
      problem.reduction == Reduction::kExtreme || problem.reduction == Reduction::kSum;
  return keeps_values && problem.hooks == nullptr && problem.winner_format == Winners::kNone &&
         problem.divisor.is_constant && problem.divisor.constant == 1 &&
         !problem.geometry.any_axis(needs_more);
}

Fit copy_fit(const Problem& problem) {
  if (!is_copy(problem)) return Fit::kImpossible;
  const View taps = first_taps(problem);
  // A copy sets out anew for each matrix of its two innermost dimensions.
  return possible_and(taps.dimension(2).size == 1 ||
                      taps.dimension(0).size * taps.dimension(1).size >= tuning::kShortRun);
}

bool are_passes_faster_than_strips(const Problem& problem, StripWindow window, int vector_bytes) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const auto element_bytes = static_cast<int64_t>(size_of(problem.dtype));
  const bool has_halves = is_half(problem.dtype);
  const bool sums = problem.reduction == Reduction::kSum;
  const bool is_plain_forward =
      problem.direction == Direction::kForward && problem.winner_format == Winners::kNone;
  const bool is_widest = vector_bytes == kMostVectorBytes;
  // They take many channels in the order of memory, which wins where a strip saves little work.
  // AVX-512 has the registers to make that rare.
  if (geometry.inner * element_bytes >= tuning::kMostBlockBytes) {
    if (is_widest) return window.kernel == 2 && (is_plain_forward || !has_halves);
    if (window.stride == 1) return !sums;
    return has_halves ? is_plain_forward && !sums : is_plain_forward || window.kernel == 2;
  }
  if (is_widest || !has_halves || !is_plain_forward) return false;
  // They go down first, and so unzip fewer rows; and they sum halves half a vector at a time.
  const int64_t row_bytes = geometry.axes[kWidth].output * geometry.inner * element_bytes;
  return window.zips || (sums && 2 * row_bytes <= vector_bytes);
}

Fit strips_fit(const Problem& problem, int vector_bytes) {
  const std::optional<size_t> window = find_strip_window(problem, vector_bytes);
  if (!window) return Fit::kImpossible;
  return possible_and(
      !are_passes_faster_than_strips(problem, kStripWindows[*window], vector_bytes));
}

bool are_passes_faster_than_scatter(const Problem& problem, VectorShape vectors, Choice method) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const bool leaves_lanes_empty = method == Choice::kAcross && geometry.axes[kWidth].stride > 1 &&
                                  has_few_channels(geometry, vectors);
  if (leaves_lanes_empty || (method == Choice::kPermute && !vectors.are_widest())) return false;
  // Passes pay for every tap and every input; a scatter only for every window.
  double results = 1;
  double taps = 0;
  for (const Shape& axis : geometry.axes) {
    if (axis.is_identity()) continue;
    taps += results * static_cast<double>(axis.kernel);
    results *= static_cast<double>(axis.input) / static_cast<double>(axis.output);
  }
  const int64_t lanes =
      std::min<int64_t>(vectors.lanes, geometry.axes[kWidth].input * geometry.inner);
  double scatter = tuning::kTapsPerScatter * static_cast<double>(lanes);
  // Many channels make large bands, whose inputs are no longer in L1.
  if (geometry.inner > 1) {
    scatter = std::min(scatter + tuning::taps_per_scattered_input(problem.adds()) * results,
                       tuning::kMostTapsPerScatter * static_cast<double>(lanes));
  }
  double passes = taps + tuning::kTapsPerRoutedResult * results;
  if (!has_few_channels(geometry, vectors) && !geometry.axes[kWidth].is_identity()) {
    // A pixel takes whole vectors, and an uneven window begins two runs of pixels.
    const auto used = static_cast<double>(ceil_div<int64_t>(geometry.inner, vectors.lanes));
    if (!geometry.axes[kWidth].is_regular()) passes += 2 * tuning::kTapsPerRun / used;
    if (geometry.axes[kWidth].stride > 1)
      passes *= used * vectors.lanes / static_cast<double>(geometry.inner);
  }
  return passes <= scatter;
}

Fit passes_fit(const Problem& problem, int vector_bytes) {
  const VectorShape vectors = job_vectors(problem, vector_bytes);
  if (!fits_passes(problem, vectors)) return Fit::kImpossible;
  if (!routes(problem)) return Fit::kBest;
  const Choice method = width_pass(problem, vectors).method;
  if (method == Choice::kTurn) return Fit::kImpossible;  // it cannot route
  return possible_and(are_passes_faster_than_scatter(problem, vectors, method));
}

Fit gathered_taps_fit(const Problem& problem) {
  if (!can_gather_taps(problem)) return Fit::kImpossible;
  const Geometry<int64_t>& geometry = problem.geometry;
  const double taps = taps_of(geometry) * static_cast<double>(geometry.output_plane());
  const bool is_sparse =
      taps * tuning::kFewestInputsPerGathered <= static_cast<double>(geometry.input_plane());
  return possible_and(taps <= tuning::kMostPlaneTapsToGather || is_sparse);
}

// What a choice must follow if it changes the order of a sum.
Problem one_sample_of(Problem problem) {
  problem.geometry.outer = problem.sample_outer;
  return problem;
}

// Staging changes the order of a sum, so for those it is one sample that must have the planes.
bool has_planes_for_group(const Problem& problem, int64_t group) {
  if (!problem.adds()) return problem.geometry.outer >= group;
  const int64_t idle = group - problem.sample_outer;
  return 2 * idle <= group || plane_bytes_of(problem) <= tuning::kMostIdleStagedBytes / idle;
}

bool gains_from_planes_as_channels(const Problem& problem, int vector_bytes) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const int64_t group = planes_in_group(problem);
  const auto element_bytes = static_cast<int>(size_of(problem.dtype));
  const auto few_bytes = static_cast<int64_t>(tuning::kEmptyVectorFraction * vector_bytes);
  if (!has_planes_for_group(problem, group) || geometry.inner * element_bytes > few_bytes) {
    return false;
  }
  const Axis<int64_t>& width = geometry.axes[kWidth];
  const int64_t row = width.input * geometry.inner;
  const VectorShape vectors = usual_vectors(problem, vector_bytes);
  const int lanes = vectors.lanes;
  const bool has_winners = vectors.has_code;
  const bool gains_much =
      has_winners || row * vectors.lane_bytes <= tuning::kEmptyVectorFraction * few_bytes;
  const int64_t most_bytes = gains_much ? tuning::kMostStagedBytes : tuning::kMostScratchBytes;
  if (plane_bytes_of(problem) > most_bytes / group) return false;
  if (has_winners && problem.direction == Direction::kBackward) {
    const bool scatters_little =
        !problem.adds() ||
        geometry.input_plane() > tuning::kMostStagedRouteInputs * geometry.output_plane();
    if (scatters_little || (geometry.inner == 1 && row > tuning::kMostStagedRouteVectors * lanes))
      return false;
    Problem staged = problem;
    staged.geometry.inner *= group;
    if (passes_fit(staged, vector_bytes) != Fit::kBest) return false;
  }

  if (strips_fit(problem, vector_bytes) == Fit::kBest) return row * element_bytes < few_bytes;
  const Choice method =
      width_pass(problem.adds() ? one_sample_of(problem) : problem, vectors).method;
  if (method == Choice::kPermute && vectors.are_widest())
    return has_winners && 2 * row * element_bytes <= few_bytes;
  if (method == Choice::kAcross && width.output == 1) {
    // Its few channels fill no vector unless the pixels are enough to be joined.
    return width.input < tuning::kFewestJoinedRows;
  }
  if (method == Choice::kAlong || method == Choice::kAcross) {
    if (width.kernel > kMostStripTaps) {
      // With channels, each result near an end of the row takes a vector of its own.
      return geometry.inner > 1 ? width.input < tuning::kFewestWindowsInRow * width.kernel
                                : row < lanes * tuning::kFewestShiftedRowVectors;
    }
    return has_winners ? row < lanes : row * vectors.lane_bytes <= few_bytes;
  }
  // Without codes the other axes go first, which leaves fewer rows to turn.
  const int64_t turned_rows = geometry.output_plane() / width.output;
  return (method == Choice::kTurn || method == Choice::kPermute) &&
         (has_winners || row < lanes ||
          geometry.input_plane() * geometry.inner <
              tuning::kMostStagedRowVectors * lanes * turned_rows);
}

Fit planes_as_channels_fit(const Problem& problem, int vector_bytes) {
  if (problem.geometry.samples != nullptr) return Fit::kImpossible;
  return possible_and(gains_from_planes_as_channels(problem, vector_bytes));
}

// Without the padding at the ends of their line, these windows are reduced a vector at a time.
bool cuts_reorder_sums(const Problem& problem, const Pass& pass, VectorShape vectors) {
  const Axis<int64_t>& axis = problem.geometry.axes[kWidth];
  return problem.adds() && problem.direction == Direction::kForward && !pass.slides &&
         problem.geometry.inner == 1 && axis.dilation == 1 && axis.kernel >= vectors.lanes;
}

Fit segments_fit(const Problem& problem, int vector_bytes, Pass& pass) {
  const auto& [depth, height, width] = problem.geometry.axes;
  if (!height.is_unit() || changes_source(problem)) return Fit::kImpossible;
  const VectorShape vectors = usual_vectors(problem, vector_bytes);
  pass = width_pass(problem, vectors);
  const int64_t segments = count_segments(problem, pass);
  if (segments <= 0) return Fit::kImpossible;
  int64_t lines = problem.geometry.outer;
  if (cuts_reorder_sums(problem, pass, vectors)) {
    lines = problem.sample_outer;
    pass = width_pass(one_sample_of(problem), vectors);
  }
  // Backward, each window takes runs of its own in a table, which all the segments would share.
  const bool has_long_table = problem.direction == Direction::kBackward && !pass.slides &&
                              pass.method != Choice::kPermute && width.stride > 2 &&
                              problem.geometry.inner < vectors.lanes &&
                              width.output >= tuning::kLongTable;
  return possible_and(lines < vectors.lanes && (pass.method == Choice::kTurn || has_long_table) &&
                      segments >= vectors.lanes &&
                      std::max(width.extent(), width.stride) <= tuning::kLongestSegmentWindow);
}

Fit in_place_fit(const Problem& problem, Choice algorithm, int vector_bytes) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const Strides& strides = *problem.strides;
  const bool follows_strides =
      (algorithm == Choice::kStrips && strips_follow_strides(problem, vector_bytes)) ||
      (algorithm == Choice::kPasses &&
       passes_follow_strides(problem, job_vectors(problem, vector_bytes)));
  if (!follows_strides || changes_source(problem) ||
      !strides.suit_vectors(geometry, problem.direction))
    return Fit::kImpossible;
  const int64_t run = strides.planes[0].size;
  return possible_and(run == geometry.outer ||
                      run * plane_bytes_of(problem) >= tuning::kFewestRunBytes);
}

}  // namespace

Plan make_plan(const Problem& problem, Processor processor, Stage stage) {
  const int bytes = processor.vector_bytes;
  const auto once = [stage](auto fit) {
    return [=] { return stage == Stage::kAsGiven ? fit() : Fit::kImpossible; };
  };
  Plan plan;
  plan.algorithm = choose({
      {Choice::kCopy, once([&] { return copy_fit(problem); })},
      {Choice::kGatheredTaps, once([&] { return gathered_taps_fit(problem); })},
      {Choice::kPlanesAsChannels, once([&] { return planes_as_channels_fit(problem, bytes); })},
      {Choice::kSegments, once([&] { return segments_fit(problem, bytes, plan.line_pass); })},
      {Choice::kStrips,
       [&] { return processor.has_strips ? strips_fit(problem, bytes) : Fit::kImpossible; }},
      {Choice::kPasses, [&] { return passes_fit(problem, bytes); }},
      {Choice::kScatter,
       [&] { return best_if_possible(routes(problem) && fits_scatter(problem)); }},
      {Choice::kScalar, [&] { return best_if_possible(problem.winner_format != Winners::kNone); }},
  });
  plan.is_in_place = problem.strides != nullptr &&
                     takes(Choice::kInPlace, in_place_fit(problem, plan.algorithm, bytes));
  if (plan.algorithm == Choice::kStrips) {
    plan.strip_window = find_strip_window(problem, bytes).value_or(0);
  } else if (plan.algorithm == Choice::kPasses) {
    plan.passes =
        plan_passes(problem, job_vectors(problem, bytes), plan.is_in_place, threads().count());
  }
  return plan;
}

std::string describe(const Plan& plan) {
  const std::string name =
      name_of(plan.algorithm) + std::string(plan.is_in_place ? " in_place" : "");
  return plan.algorithm == Choice::kPasses ? name + ": " + describe(plan.passes) : name;
}

}  // namespace fastpool::cpu
