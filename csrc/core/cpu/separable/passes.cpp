#include "core/cpu/separable/passes.h"

#include <limits>
#include <span>

#include "core/base/element.h"
#include "core/cpu/separable/table.h"
#include "core/cpu/separable/tile_sizes.h"
#include "core/cpu/tuning.h"

namespace fastpool::cpu {
namespace {

using Shape = AxisShape<int64_t>;

bool has_steady_shifts(const Shape& axis, Direction to) {
  const bool takes_fours = to == Direction::kForward && axis.kernel == 4 && axis.stride == 4;
  return axis.is_regular() &&
         (axis.stride == 1 || ((axis.stride == 2 || takes_fours) && axis.dilation == 1));
}

bool halves_by_short_windows(const Shape& axis) {
  return axis.is_undilated() && axis.stride == 2 && (axis.kernel == 2 || axis.kernel == 3);
}

bool has_few_channels(const Geometry<int64_t>& geometry, VectorShape vectors) {
  return 2 * geometry.inner <= vectors.lanes;
}

class Planner {
 public:
  Planner(const Problem& problem, VectorShape vectors)
      : problem_(problem),
        geometry_(problem.geometry),
        to_(problem.direction),
        vectors_(vectors),
        adds_(problem.adds()),
        planes_(geometry_.samples != nullptr ? 1
                                             : (adds_ ? problem.sample_outer : geometry_.outer)),
        routes_(vectors.has_code && !forward()) {}

  PassPlan plan(const Strides* strides, int threads) {
    Extent sources{geometry_.outer, 1, 1, 1, geometry_.inner};
    Extent results = sources;
    for (int a = 0; a < kAxes; ++a) {
      sources[dim_of(a)] = geometry_.axes[a].sources(to_);
      results[dim_of(a)] = geometry_.axes[a].results(to_);
    }
    plan_.vectors = vectors_;
    plan_.source = Box::dense(sources);
    plan_.result = Box::dense(results);
    int64_t plane_run = geometry_.outer;
    if (strides != nullptr) {
      const auto [depth, height, width] = strides->axes;
      plan_.is_in_place = true;
      plan_.source.stride = {strides->planes[0].stride, depth, height, width, 1};
      plane_run = strides->planes[0].size;
    }
    choose_passes();
    if (takes(Choice::kDirect, direct_fit())) make_direct();
    size_tiles(plan_, problem_, plane_run, plan_.is_direct || may_join(), threads);
    if (!plan_.is_direct && may_join()) choose_for_narrow_rows();
    plan_.stream = stream();
    return plan_;
  }

  Pass pass_for(int a) const {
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
    const bool is_line = geometry_.axes[kDepth].is_unit() && geometry_.axes[kHeight].is_unit();
    const int64_t taps = forward() ? axis.kernel : ceil_div(axis.kernel, axis.stride);
    return {.axis = a,
            .method = method,
            .row = geometry_.inner,
            .fewest_turned_rows = fewest_turned_rows(axis),
            .most_turned_rows = most_turned_rows(axis, slides),
            .slides = slides,
            .keeps_pivots = slides && adds_ && is_line && method == Choice::kTurn,
            .is_long = slides && taps > tuning::kLongestRunningSum,
            .fans = fans};
  }

 private:
  bool forward() const { return to_ == Direction::kForward; }

  Dimension stream() const {
    const Box& source = plan_.source;
    if (plan_.tile[kInner] < geometry_.inner) {
      return {plan_.tile[kInner], source.stride[dim_of(kWidth)]};
    }
    int64_t run = geometry_.inner;
    for (int d = dim_of(kWidth); d >= 0 && run < tuning::kLongestSteppedRun;
         run *= source.size[d--]) {
      if (source.size[d] > 1 && source.stride[d] != run) return {run, source.stride[d]};
    }
    return {run, run};
  }

  void choose_passes() {
    // Codes fix the order. Otherwise the width, which is the dearest, meets the fewest rows, unless
    // its pixels, or the windows of a sum, are long enough to make one stream.
    const int64_t run =
        geometry_.inner == 1 && adds_ ? geometry_.axes[kWidth].most_taps(to_) : geometry_.inner;
    const bool width_first = vectors_.has_code == forward() ||
                             (run >= tuning::kShortestRun && may_stream(kWidth)) || skips_columns();
    for (int i = 0; i < kAxes; ++i) {
      const int a = width_first ? kWidth - i : i;
      const Shape& axis = geometry_.axes[a];
      const bool adds_code = axis.codes_are_indices && axis.input > 1;
      if (axis.is_identity() && !adds_code && a != kWidth) continue;
      const Pass& pass = plan_.passes[plan_.pass_count++] = pass_for(a);
      if (pass.method == Choice::kPermute) plan_.reads_whole_rows = rows_share_vectors();
    }
    defer_width();
    plan_.passes[0].streams = may_stream(plan_.passes[0].axis);
  }

  bool shrinks_much(int a) const {
    const Shape& axis = geometry_.axes[a];
    return static_cast<double>(axis.input) >=
           tuning::kFewestRowsToMerge * static_cast<double>(axis.output);
  }

  bool may_defer_width() const {
    return vectors_.has_code && forward() && has_few_channels(geometry_, vectors_) &&
           (shrinks_much(kHeight) || shrinks_much(kDepth));
  }

  // Whether the width, if it went first, would spend most of its time on rows that no window reads.
  bool skips_rows() const {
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

  // Winners may follow an outer axis first, if that leaves few rows for a slow pass over the width.
  void defer_width() {
    auto passes = std::span(plan_.passes).first(plan_.pass_count);
    if (!may_defer_width()) return;
    if (!shrinks_much(kDepth)) passes = passes.first(2);
    const auto can_merge = [](const Pass& pass) {
      return !pass.slides && pass.method != Choice::kAlong && pass.method != Choice::kReduce;
    };
    if (!std::ranges::all_of(passes.first(passes.size() - 1), can_merge)) return;
    std::ranges::reverse(passes);
    for (Pass& pass : passes.subspan(1)) pass.merges = true;
  }

  // Whether a pass over whole rows would spend most of its time on columns that no window reads.
  bool skips_columns() const {
    const Shape& width = geometry_.axes[kWidth];
    const auto taps = static_cast<double>(width.most_taps(to_)) + tuning::kTapsPerLoneResult;
    const auto vectors = static_cast<double>(ceil_div<int64_t>(geometry_.inner, vectors_.lanes));
    return forward() && width.output > 1 &&
           tuning::kFewestSkippedRatio * taps * vectors * vectors_.lanes <
               width.mean_stride() * static_cast<double>(geometry_.inner) &&
           pass_for(kWidth).method == Choice::kAcross;
  }

  // Such a plan never shares channels out, which would make a row's width depend on the threads.
  bool may_join() const {
    const Pass& first = plan_.passes[0];
    const bool streams_many_pixels = first.streams && first.axis == kWidth &&
                                     geometry_.axes[kWidth].kernel >= tuning::kFewestJoinedRows;
    const int64_t most = streams_many_pixels ? tuning::kMostJoinedChannels : tuning::kChannelGroup;
    return geometry_.inner <= most;
  }

  // Rows are joined or permuted only where they touch in every tile, in the tensor or in a copy.
  void choose_for_narrow_rows() {
    Extent size = plan_.source.size;
    for (int a = 0; a < kAxes && geometry_.samples == nullptr; ++a) {
      const Axis<int64_t>& axis = geometry_.axes[a];
      if (a == kWidth && plan_.reads_whole_rows) continue;
      size[dim_of(a)] = axis.reach(to_, {0, axis.results(to_)}).count;
    }
    for (int i = 0; i < plan_.pass_count; ++i) {
      Pass& pass = plan_.passes[i];
      const auto has_gaps = [](const Shape& axis) { return axis.has_gaps; };
      bool touch =
          i > 0 || std::none_of(&geometry_.axes[pass.axis], geometry_.axes.end(), has_gaps);
      int64_t row = 1;
      for (int d = dim_of(pass.axis) + 1; d < kDims; ++d) {
        touch = touch && plan_.tiles[d] == 1 && (i > 0 || size[d] == plan_.source.size[d]);
        row *= size[d];
      }
      if (touch && pass.axis != kWidth && !pass.slides && !pass.merges &&
          geometry_.samples == nullptr && takes(Choice::kPermute, permute_fit(pass.axis, row))) {
        pass = {.axis = pass.axis, .method = Choice::kPermute, .row = row};
      }
      pass.joins =
          touch && geometry_.axes[pass.axis].dilation == 1 && pass.method != Choice::kPermute &&
          (pass.streams ? row <= tuning::kMostJoinedChannels : row < vectors_.block_lanes());
      size[dim_of(pass.axis)] = plan_.result.size[dim_of(pass.axis)];
    }
  }

  bool may_stream(int a) const {
    const Shape& axis = geometry_.axes[a];
    const double window = static_cast<double>(std::min(axis.kernel, axis.input));
    return forward() && !vectors_.has_code && window >= tuning::kFewestStreamedRows &&
           (!axis.is_regular() || axis.stride >= (1 - tuning::kMostStreamedOverlap) * window);
  }

  // With enough channels, small windows are best taken whole, with nothing stored in between.
  Fit direct_fit() const {
    if (geometry_.inner < vectors_.block_lanes()) return Fit::kImpossible;
    int64_t most_taps = 1;
    // The last block of channels repeats some of the one before.
    const int64_t block = vectors_.block_lanes();
    double whole_taps = static_cast<double>(ceil_div(geometry_.inner, block) * block) /
                        static_cast<double>(geometry_.inner);
    double pass_taps = 0;
    auto pixels = static_cast<double>(geometry_.source_plane(to_));
    for (int i = 0; i < plan_.pass_count; ++i) {
      const Shape& axis = geometry_.axes[plan_.passes[i].axis];
      if (axis.most_taps(to_) > tuning::kMostDirectTaps) return Fit::kImpossible;
      const auto taps =
          static_cast<double>(axis.kernel * axis.output) / static_cast<double>(axis.results(to_));
      whole_taps *= taps;
      most_taps *= axis.most_taps(to_);
      pixels *= static_cast<double>(axis.results(to_)) / static_cast<double>(axis.sources(to_));
      pass_taps +=
          pixels * (i > 0
                        ? taps + static_cast<double>(tuning::taps_per_store(vectors_.are_widest()))
                        : taps);
    }
    // Long repeats of one row are cheaper still as copies.
    const bool repeats =
        !forward() && !routes_ &&
        geometry_.input_plane() > tuning::kMostDirectTaps * geometry_.output_plane();
    if (most_taps > tuning::kMostDirectTaps) return Fit::kImpossible;
    return possible_and(plan_.pass_count > 1 && !repeats && whole_taps * pixels <= pass_taps);
  }

  void make_direct() {
    plan_.is_direct = true;
    plan_.pass_count = kAxes;
    for (int a = 0; a < kAxes; ++a) plan_.passes[a] = {.axis = a};
  }

  // It adds in the same order as `across` and `turn`, so a sum's bits do not depend on this.
  Fit permute_fit(int a, int64_t row) const {
    const Axis<int64_t>& axis = geometry_.axes[a];
    const int64_t taps = axis.most_taps(to_);
    if (!can_permute(axis, to_, row, vectors_) || (adds_ && !routes_ && taps > tuning::kBranches)) {
      return Fit::kImpossible;
    }
    // Backward, a dilation and a stride put the readers of neighbours far apart.
    if (!forward() && axis.dilation > 1 && axis.stride > 1) return Fit::kPossible;
    const int64_t lines = lines_along(a);
    // The plan of a sum cannot know its batch, which may well have more lines.
    const auto turned_lines = static_cast<double>(
        std::clamp<int64_t>(lines, adds_ ? vectors_.lanes / 2 : 1, vectors_.lanes));
    const double across = crossing_cost(a, row);
    const double turn = turning_cost(axis) * static_cast<double>(row) / turned_lines;
    const double permute = permuting_cost(axis, to_, row, vectors_, lines);
    if (a != kWidth || is_one_run(a)) return possible_and(permute < across);
    return possible_and(permute < std::min(across, turn));
  }

  bool rows_share_vectors() const {
    const Shape& width = geometry_.axes[kWidth];
    return vectors_.permute() && lines_in_vector(width.sources(to_), width.results(to_), to_,
                                                 geometry_.inner, vectors_) > 1;
  }

  // At the least, since it counts the results of the other axes wherever those are fewer.
  int64_t lines_along(int a) const {
    int64_t lines = planes_;
    for (int other = 0; other < a; ++other) {
      lines *= std::min(geometry_.axes[other].input, geometry_.axes[other].output);
    }
    return lines;
  }

  // For one result's short row with `across`, in the time of a tap.
  double crossing_cost(int a, int64_t row) const {
    const Shape& axis = geometry_.axes[a];
    const auto taps = static_cast<double>(axis.most_taps(to_));
    const double lone = taps + tuning::kTapsPerLoneResult;
    if (!is_one_run(a)) return lone;
    // The ends of the axis leave each number of taps a run of its own.
    const double runs = forward() && axis.before + axis.after == 0 ? 1 : taps;
    return taps * static_cast<double>(row) / vectors_.lanes +
           runs * (lone + tuning::kTapsPerRun) / static_cast<double>(axis.results(to_));
  }

  // For one result in each of a vector's worth of rows, in the time of a tap.
  double turning_cost(const Shape& axis) const {
    const auto turned = [&](int64_t places) {
      const int64_t vectors = ceil_div<int64_t>(places * geometry_.inner, vectors_.lanes);
      return static_cast<double>(vectors * vectors_.lanes) *
             tuning::taps_per_turn(vectors_.are_widest());
    };
    const double line = turned(axis.input) + turned(axis.output) + tuning::kTapsPerTurnedRows;
    return static_cast<double>(axis.most_taps(to_)) +
           line / static_cast<double>(axis.results(to_) * geometry_.inner);
  }

  int64_t fewest_turned_rows(const Shape& axis) const {
    const double taps = static_cast<double>(axis.most_taps(to_)) + tuning::kTapsPerLoneResult;
    const auto rows = static_cast<int64_t>(turning_cost(axis) / taps);
    return std::max(std::min<int64_t>(rows, vectors_.lanes / 2),
                    tuning::kFewestTurnedRows * geometry_.inner);
  }

  int64_t most_turned_rows(const Shape& axis, bool slides) const {
    // Forward, short regular windows have no work to share, and more rows would only leave L1.
    if (forward() && axis.is_regular() && !slides && !may_defer_width()) return vectors_.lanes;
    const int64_t columns =
        std::min(axis.input + axis.output, std::max(tuning::kShortestRun, axis.extent()) * 4);
    const int64_t bytes =
        columns * geometry_.inner * vectors_.block_lanes() * vectors_.state_bytes();
    const bool gains_much = slides || !forward();
    return bytes <= (gains_much ? tuning::kMostScratchBytes : tuning::kMostTurnedBytes)
               ? vectors_.block_lanes()
               : vectors_.lanes;
  }

  // At stride 1, the rows of all the results are one run, which fills its vectors as it is.
  bool is_one_run(int a) const {
    const Shape& axis = geometry_.axes[a];
    return axis.is_regular() && axis.stride == 1 && !axis.codes_are_indices && axis.output > 1 &&
           (a != kWidth || (geometry_.inner == 1 ? axis.dilation >= vectors_.lanes
                                                 : axis.kernel <= tuning::kMostShiftedTaps));
  }

  bool gains_from_turning(bool slides) const {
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

  Choice method_for(int a, bool slides) const {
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
      return fits ? possible_and(!slides && !skips_rows()) : Fit::kImpossible;
    };
    const auto spread = [&] {
      if (!has_one_channel || forward() || routes_ || axis.dilation > 1) return Fit::kImpossible;
      const int64_t fewest_copies =
          axis.is_whole()
              ? vectors_.lanes
              : std::max(tuning::kFewestSpreadCopies,
                         (lines_along(a) < vectors_.lanes ? 1 : 4) * int64_t{vectors_.lanes});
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

  static int64_t shortest_window(const Axis<int64_t>& axis) {
    if (axis.kind == AxisKind::kAdaptive) return axis.input / axis.output;
    return std::min(axis.window(0).count, axis.window(axis.output - 1).count);
  }

  const Problem& problem_;
  const Geometry<int64_t>& geometry_;
  Direction to_;
  VectorShape vectors_;
  bool adds_;
  int64_t planes_;  // that are sure to share a table. A sum's plan must not follow its batch.
  bool routes_;
  PassPlan plan_;
};

}  // namespace

PassPlan plan_passes(const Problem& problem, VectorShape vectors, bool is_in_place, int threads) {
  return Planner(problem, vectors).plan(is_in_place ? problem.strides : nullptr, threads);
}

Pass width_pass(const Problem& problem, VectorShape vectors) {
  return Planner(problem, vectors).pass_for(kWidth);
}

bool fits_passes(const Problem& problem, VectorShape vectors) {
  const Geometry<int64_t>& geometry = problem.geometry;
  if (!vectors.has_code) return true;
  if (geometry.any_axis([](const Shape& axis) { return axis.may_have_empty_windows(); })) {
    return false;  // a code in a lane always names a tap
  }
  if (problem.direction == Direction::kForward) {
    // Half the range leaves room for the codes of taps in the padding.
    return geometry.input_plane() <= std::numeric_limits<int32_t>::max() / 2;
  }
  // Routing needs codes that move on steadily, as an adaptive axis's do for up to two readers.
  const auto is_unsteady = [](const Shape& axis) {
    return axis.kind == AxisKind::kAdaptive ? axis.output > axis.input : !axis.is_regular();
  };
  return problem.winner_format == Winners::kOffset8 && !geometry.any_axis(is_unsteady) &&
         width_pass(problem, vectors).method != Choice::kTurn;
}

bool passes_follow_strides(const Problem& problem, VectorShape vectors) {
  // Winners and norms are read at the same offsets as their gradients.
  if (problem.direction == Direction::kBackward && problem.reduction != Reduction::kSum) {
    return false;
  }
  const Geometry<int64_t>& geometry = problem.geometry;
  return problem.strides->axes[kWidth] == geometry.inner || !has_few_channels(geometry, vectors);
}

std::string describe(const PassPlan& plan) {
  constexpr PerAxis<const char*> kAxisNames{"depth", "height", "width"};
  std::string text = plan.is_direct ? "direct, " : "";
  for (int i = 0; i < plan.pass_count && !plan.is_direct; ++i) {
    const Pass& pass = plan.passes[i];
    text.append(kAxisNames[pass.axis]).append(" ").append(name_of(pass.method));
    text.append(pass.slides ? " slide" : "").append(pass.streams ? " stream" : "");
    text.append(pass.joins ? " join" : "").append(", ");
  }
  for (int d = 0; d < kDims; ++d) {
    text.append(d == 0 ? "tile " : "x").append(std::to_string(plan.tile[d]));
  }
  return text;
}

}  // namespace fastpool::cpu
