#include "core/cpu/separable/passes.h"

#include <limits>
#include <span>

#include "core/cpu/separable/methods.h"
#include "core/cpu/separable/tile_sizes.h"
#include "core/cpu/tuning.h"

namespace fastpool::cpu {
namespace {

using Shape = AxisShape<int64_t>;

class Planner {
 public:
  Planner(const Problem& problem, VectorShape vectors)
      : problem_(problem),
        geometry_(problem.geometry),
        to_(problem.direction),
        vectors_(vectors),
        adds_(problem.adds()),
        routes_(vectors.has_code && !forward()),
        methods_(problem, vectors) {}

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
      const Pass& pass = plan_.passes[plan_.pass_count++] = methods_.pass_for(a);
      if (pass.method == Choice::kPermute) plan_.reads_whole_rows = methods_.rows_share_vectors();
    }
    defer_width();
    plan_.passes[0].streams = may_stream(plan_.passes[0].axis);
  }

  // Winners may follow an outer axis first, if that leaves few rows for a slow pass over the width.
  void defer_width() {
    auto passes = std::span(plan_.passes).first(plan_.pass_count);
    if (!methods_.may_defer_width()) return;
    if (!methods_.shrinks_much(kDepth)) passes = passes.first(2);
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
           methods_.pass_for(kWidth).method == Choice::kAcross;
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
          geometry_.samples == nullptr &&
          takes(Choice::kPermute, methods_.permute_fit(pass.axis, row))) {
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

  const Problem& problem_;
  const Geometry<int64_t>& geometry_;
  Direction to_;
  VectorShape vectors_;
  bool adds_;
  bool routes_;
  Methods methods_;
  PassPlan plan_;
};

}  // namespace

PassPlan plan_passes(const Problem& problem, VectorShape vectors, bool is_in_place, int threads) {
  return Planner(problem, vectors).plan(is_in_place ? problem.strides : nullptr, threads);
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
  return problem.winner_format == Winners::kOffset8 && !geometry.any_axis(is_unsteady);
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
