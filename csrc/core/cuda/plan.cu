#include "core/cuda/plan.h"

#include "core/cuda/algorithms/spread.h"
#include "core/cuda/algorithms/stencil.h"
#include "core/cuda/algorithms/strip.h"
#include "core/cuda/algorithms/tile_run.h"

namespace fastpool::cuda {
namespace {

bool is_routing(const Problem& problem) {
  return problem.direction == Direction::kBackward && problem.reduction == Reduction::kExtreme;
}

Packs packs_of_windows(const Problem& problem, const Abilities& job) {
  if (has_channel_packs(problem, job.pack)) return Packs::kChannels;
  const Geometry<int64_t>& geometry = problem.geometry;
  const bool has_planes =
      geometry.samples == nullptr && 2 * geometry.outer > job.plane_pack * unparted_planes(problem);
  return has_planes ? Packs::kPlanes : Packs::kNone;
}

// The sources that a run loads for each of its results.
double run_taps(const AxisShape<int64_t>& axis, Direction to, bool routes) {
  const double taps = mean_taps(axis, to);
  if (routes) {
    return taps * static_cast<double>(axis.dilation) / tuning::kRun +
           static_cast<double>(axis.output) / static_cast<double>(axis.input);
  }
  const int sliding = sliding_results(axis);
  return (taps + sliding - 1) / sliding;
}

bool gains_from_tiles(const Problem& problem, Packs packs) {
  const Direction to = problem.direction;
  const Geometry<int64_t>& geometry = problem.geometry;
  const auto& [depth, height, width] = geometry.axes;
  const bool routes = is_routing(problem);
  if (geometry.samples != nullptr) return true;
  const double columns =
      static_cast<double>(width.sources(to)) / static_cast<double>(width.results(to));
  const double taps =
      mean_taps(depth, to) * run_taps(height, to, routes) * columns + run_taps(width, to, routes);
  const double tap_cost = packs == Packs::kChannels ? tuning::kChannelTapsPerTileTap
                          : packs == Packs::kPlanes ? tuning::kPlaneTapsPerTileTap
                                                    : 1;
  return (taps + tuning::kTileOverheadTaps) * tap_cost < mean_taps(geometry, to);
}

Fit tiles_fit(const Problem& problem, const Abilities& job, Packs packs, TileShape& shape) {
  const Geometry<int64_t>& geometry = problem.geometry;
  if (!job.unrolls_loads || (geometry.samples != nullptr && !is_routing(problem)) ||
      geometry.any_axis([](const auto& axis) { return axis.may_have_empty_windows(); })) {
    return Fit::kImpossible;
  }
  // Tiles add in an order of their own, so sums choose as if the planes were many.
  const bool as_planes = packs == Packs::kNone && problem.adds();
  const bool gains = gains_from_tiles(problem, as_planes ? Packs::kPlanes : packs);
  // Looking for a shape takes longer than the rest of a plan.
  if (!gains && !is_forced(Choice::kTiles)) return Fit::kImpossible;
  const auto found =
      find_tile_shape(with_lines_as_rows(grid_of(problem)), problem.direction, job.state_bytes);
  if (!found) return Fit::kImpossible;
  shape = *found;
  return possible_and(gains);
}

// It pays if there are planes to share a list of taps among.
Fit stencil_fit(const Geometry<int64_t>& geometry, Direction to, int channels, int64_t& planes) {
  if (!fits_stencil(geometry, to)) return Fit::kImpossible;
  const int64_t threads = geometry.result_count(to) / channels;
  planes = std::clamp<int64_t>(threads / tuning::kResidentThreads, 1,
                               std::min(geometry.outer, tuning::kMostStencilPlanes));
  return possible_and(planes >= tuning::kFewestStencilPlanes);
}

int64_t power_of_two_within(int64_t limit) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(limit, 1))));
}

// It pays if one thread for each window would be too few, or would read too far apart.
Fit reduce_fit(const Geometry<int64_t>& geometry, Direction to, int channels, const Abilities& job,
               Workers& workers) {
  const bool is_dilated = geometry.any_axis([](const auto& axis) { return axis.dilation > 1; });
  if (to == Direction::kBackward || is_dilated) return Fit::kImpossible;
  const int64_t columns = geometry.axes[kWidth].most_taps(to);
  const int64_t rows = geometry.axes[kHeight].most_taps(to);
  const int64_t box = geometry.axes[kDepth].most_taps(to) * rows * columns;
  const int64_t packs = geometry.inner / channels;
  const int64_t windows = geometry.outer * geometry.output_plane() * packs;

  const int64_t side_by_side =
      std::min(power_of_two_within(2 * packs - 1), channels > 1 ? tuning::kSideBySide : kWarp);
  const int64_t most_in_group = tuning::kMostGroupThreads / side_by_side;
  const int64_t apart = geometry.axes[kWidth].input / geometry.axes[kWidth].output;
  const bool reads_apart =
      side_by_side < tuning::kSideBySide && apart >= tuning::kFewestReducedColumns;
  const int64_t needed = std::max(reads_apart ? kWarp / side_by_side : 1,
                                  power_of_two_within(2 * box / tuning::kLongestRunningSum));
  // The workers decide the order of a sum, so its windows must not.
  int64_t to_fill =
      job.rounds ? box / tuning::kUsualWorkerTaps : ceil_div(tuning::kReducingThreads, windows);
  if (job.rounds || to_fill <= tuning::kFewestFillingParts * most_in_group)
    to_fill = std::min(to_fill, most_in_group);
  const int64_t count =
      power_of_two_within(std::min(std::max(needed, to_fill), box / tuning::kFewestWorkerTaps));
  const int64_t parts = ceil_div(count, most_in_group);
  // States that outnumber the inputs would not fit an index, and their windows fill the GPU anyway.
  if (parts > 1 && geometry.output_plane() > geometry.input_plane() / parts)
    return Fit::kImpossible;
  // One worker adds in the same order as a general thread, so the batch may decide this.
  const bool is_deep = job.unrolls_loads && job.rounds &&
                       windows <= tuning::kMostDeepThreads / count &&
                       box / count >= 2 * tuning::kFewestWorkerTaps;
  workers = {count, parts, most_in_group, side_by_side, is_deep};
  return possible_and(count > 1 || is_deep);
}

}  // namespace

Plan make_plan(const Problem& problem, IndexWidth width, const Abilities& abilities) {
  // With 64-bit indices, only the plainest kernels are compiled.
  const bool is_narrow = width == IndexWidth::kNarrow;
  const Abilities job = is_narrow ? abilities : Abilities{.pack = 1, .rounds = abilities.rounds};
  const Direction to = problem.direction;
  const Packs usual = is_narrow ? packs_of_windows(problem, job) : Packs::kNone;
  const bool may_pack_rows = job.has_row_packs && job.pack > 1 && usual != Packs::kChannels;

  // The windows as the stencil, reduce and general kernels see them through their packs.
  Plan plan{.packs = usual, .width = width};
  Grid<int64_t> packed = grid_of(problem);
  const bool folds_rows = may_pack_rows && to == Direction::kForward && problem.divisor.is_constant;
  if (const auto rows = folds_rows ? in_packs(packed, job.pack) : std::nullopt) {
    packed = *rows;
    plan.packs = Packs::kRow;
  } else if (usual == Packs::kPlanes) {
    packed.outer = outer_left_by(job.plane_pack, problem);
  }
  const int channels = usual == Packs::kChannels ? job.pack : 1;

  const auto strips = [&] {
    const bool fits = job.has_strips &&
                      problem.geometry.axes[kWidth].stride >= job.fewest_strip_stride &&
                      fits_strips(problem.geometry, channels > 1);
    return fits ? Fit::kBest : Fit::kImpossible;
  };
  const auto spread = [&] {
    const bool fits = may_pack_rows && to == Direction::kBackward && can_spread(problem, job.pack);
    return fits ? Fit::kBest : Fit::kImpossible;
  };
  const auto stencil = [&] {
    const bool has_packs = plan.packs == Packs::kPlanes || plan.packs == Packs::kChannels;
    if (!job.unrolls_loads || !has_packs) return Fit::kImpossible;
    return stencil_fit(packed, to, channels, plan.stencil_planes);
  };
  plan.algorithm = choose({
      {Choice::kStrips, strips},
      {Choice::kTiles, [&] { return tiles_fit(problem, job, usual, plan.tile); }},
      {Choice::kSpread, spread},
      {Choice::kStencil, stencil},
      {Choice::kReduce, [&] { return reduce_fit(packed, to, channels, job, plan.workers); }},
      {Choice::kGeneral, [] { return Fit::kBest; }},
  });
  if (plan.algorithm == Choice::kStrips && channels == 1) plan.packs = Packs::kPlanes;
  if (plan.algorithm == Choice::kTiles) plan.packs = Packs::kNone;
  if (plan.algorithm == Choice::kSpread) plan.packs = Packs::kRow;
  return plan;
}

bool may_load_packs(const Problem& problem, int pack) {
  if (has_channel_packs(problem, pack)) return true;
  const bool forward = problem.direction == Direction::kForward;
  return pack > 1 && forward && in_packs(grid_of(problem), pack).has_value();
}

std::string describe(const Plan& plan) {
  constexpr std::array kPacks{"single elements", "packs of planes", "packs of channels",
                              "packs of a row"};
  std::string text = name_of(plan.algorithm);
  text.append(": ").append(kPacks.at(static_cast<size_t>(plan.packs)));
  if (plan.algorithm == Choice::kReduce) {
    text.append(", workers ").append(std::to_string(plan.workers.count));
  }
  return text.append(plan.width == IndexWidth::kWide ? ", 64-bit indices" : "");
}

}  // namespace fastpool::cuda
