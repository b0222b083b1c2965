#include "core/cpu/separable/tile_sizes.h"

#include <span>

namespace fastpool::cpu {
namespace {

using Shape = AxisShape<int64_t>;

class TileSizer {
 public:
  TileSizer(PassPlan& plan, const Problem& problem, int64_t plane_run)
      : plan_(plan),
        geometry_(problem.geometry),
        to_(problem.direction),
        vectors_(plan.vectors),
        adds_(problem.adds()),
        opens_(problem.reduction == Reduction::kLp || problem.by_magnitude ||
               (!forward() && !problem.divisor.is_constant)),
        plane_run_(plane_run) {}

  void run(bool keeps_channels, int threads) {
    choose_tile(keeps_channels, threads);
    plan_.tiles_per_thread = ceil_div(tuning::kThreadElements, cost().elements);
  }

 private:
  struct Cost {
    int64_t scratch_bytes = 0;
    int64_t elements = 0;
  };

  bool forward() const { return to_ == Direction::kForward; }

  // About how many sources `results` neighbours read.
  int64_t sources_for(const Shape& axis, int64_t results) const {
    const double stride = axis.mean_stride();
    const auto extent = static_cast<double>(axis.extent());
    const auto others = static_cast<double>(results - 1);
    const double sources = forward() ? others * stride + extent : (others + extent) / stride;
    return static_cast<int64_t>(std::clamp(sources, 1.0, static_cast<double>(axis.sources(to_))));
  }

  Cost cost() const {
    Extent size = plan_.tile;
    for (int a = 0; a < kAxes; ++a) {
      size[dim_of(a)] = sources_for(geometry_.axes[a], size[dim_of(a)]);
    }
    Extent read = size;
    for (int a = 0; a < kAxes && !opens_; ++a) {
      const Pass& first = plan_.passes[0];
      if (!plan_.is_direct && (first.axis != a || first.method != Choice::kAcross)) continue;
      read[dim_of(a)] =
          std::min(size[dim_of(a)], plan_.tile[dim_of(a)] * geometry_.axes[a].most_taps(to_));
    }
    Cost cost{.elements = volume(read) + volume(plan_.tile)};
    for (int i = 0; i < plan_.pass_count && !plan_.is_direct; ++i) {
      const Pass& pass = plan_.passes[i];
      const int d = dim_of(pass.axis);
      const int64_t lines = volume(size) / (size[d] * size[kInner]);
      if (pass.method == Choice::kTurn && lines >= tuning::kFewestTurnedRows * size[kInner]) {
        cost.scratch_bytes += (size[d] + plan_.tile[d]) * size[kInner] * vectors_.lanes;
      }
      size[d] = plan_.tile[d];
      if (i + 1 < plan_.pass_count) cost.scratch_bytes += volume(size);
    }
    cost.scratch_bytes *= vectors_.state_bytes();
    return cost;
  }

  // Cuts dimension `d` into even parts that fit if they can, each a multiple of `unit`.
  template <class Fits>
  void shrink(int d, int64_t least, int64_t unit, Fits fits) {
    const int64_t whole = plan_.result.size[d];
    int64_t low = ceil_div(std::min(least, whole), unit);
    int64_t high = ceil_div(plan_.tile[d], unit);
    if (low >= high || fits(cost())) return;
    while (low < high) {
      const int64_t middle = (low + high + 1) / 2;
      plan_.tile[d] = middle * unit;
      if (fits(cost())) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    const int64_t even = ceil_div(whole, ceil_div(whole, low * unit));
    plan_.tile[d] = std::min(whole, ceil_div(even, unit) * unit);
  }

  // The fewest results along an axis for which neighbouring tiles repeat little work.
  int64_t fewest_results(int a) const {
    const Shape& axis = geometry_.axes[a];
    const Pass& first = plan_.passes[0];
    // A step that comes before the passes, or a turn, takes all that lies between dilated taps.
    const bool takes_gaps = axis.dilation > 1 && (opens_ || first.method == Choice::kTurn);
    if (!takes_gaps && (plan_.is_direct || (first.axis == a && !first.slides))) return 1;
    const int64_t times = first.axis == a && !takes_gaps ? 1 : tuning::kRowsPerSharedRow;
    const int64_t extent = std::min(axis.extent(), axis.input);
    if (!forward()) return axis.overlaps() ? times * extent : extent;
    if (!axis.is_regular()) return times;
    return std::max<int64_t>(times * (extent - axis.stride) / axis.stride, 1);
  }

  void choose_tile(bool keeps_channels, int threads) {
    plan_.tile = plan_.result.size;
    const auto small = [](Cost cost) {
      return cost.scratch_bytes <= tuning::kScratchBytes && cost.elements <= tuning::kTileElements;
    };
    int64_t row_unit = 1;
    for (const Pass& pass : std::span(plan_.passes).first(plan_.pass_count)) {
      if (pass.method == Choice::kTurn)
        row_unit = pass.slides ? pass.most_turned_rows : vectors_.lanes;
    }
    const bool width_first = plan_.passes[0].axis == kWidth;
    const Extent& turned = width_first ? plan_.source.size : plan_.result.size;
    const int64_t rows = turned[dim_of(kDepth)] * turned[dim_of(kHeight)];

    const bool sampled = geometry_.samples != nullptr;
    if (sampled) plan_.tile[kOuter] = 1;  // each plane has its own windows
    const Shape& width = geometry_.axes[kWidth];
    const bool has_long_table = rows == 1 && geometry_.inner < vectors_.lanes &&
                                !width.is_regular() && width.output >= tuning::kLongTable;
    const int64_t fewest_planes =
        std::max<int64_t>(ceil_div(row_unit, rows), has_long_table ? vectors_.lanes : 1);
    shrink(kOuter, 1, fewest_planes, small);
    // Where an axis is cut decides the order of a sum, so a small batch is cut as a large one is.
    const int64_t planes = plan_.tile[kOuter];
    if (adds_ && !sampled) plan_.tile[kOuter] = std::max(planes, fewest_planes);
    shrink(dim_of(kDepth), fewest_results(kDepth), 1, small);
    const int64_t turned_rows =
        row_unit * plan_.result.size[dim_of(kHeight)] / turned[dim_of(kHeight)];
    shrink(dim_of(kHeight), std::max(fewest_results(kHeight), turned_rows),
           width_first ? 1 : row_unit, small);
    const int64_t run = geometry_.inner * ceil_div(width.input, width.results(to_));
    shrink(dim_of(kWidth), std::max(fewest_results(kWidth), ceil_div(tuning::kShortestRun, run)),
           geometry_.inner == 1 && run < vectors_.lanes ? vectors_.lanes : 1, small);
    plan_.tile[kOuter] = std::min(planes, plane_run_);

    if (keeps_channels) {
      count_tiles();
      return;
    }
    const int64_t most_bytes =
        plan_.passes[0].streams ? tuning::kMostStreamedScratchBytes : tuning::kMostScratchBytes;
    shrink(kInner, 1, tuning::kChannelGroup, [&](Cost cost) {
      return cost.scratch_bytes <= most_bytes &&
             (cost.elements <= tuning::kTileElements || is_balanced(count_tiles(), threads));
    });
    count_tiles();
  }

  static bool is_balanced(int64_t tiles, int64_t threads) {
    constexpr int64_t kPlenty = 8;
    return tiles % threads == 0 || tiles >= kPlenty * threads;
  }

  int64_t count_tiles() {
    for (int d = 0; d < kDims; ++d) plan_.tiles[d] = ceil_div(plan_.result.size[d], plan_.tile[d]);
    plan_.planes = {geometry_.outer, plane_run_, plan_.tile[kOuter]};
    plan_.tiles[kOuter] = plan_.planes.count();
    return volume(plan_.tiles);
  }

  PassPlan& plan_;
  const Geometry<int64_t>& geometry_;
  Direction to_;
  VectorShape vectors_;
  bool adds_;
  bool opens_;  // a step over the whole source comes before the passes
  int64_t plane_run_;
};

}  // namespace

void size_tiles(PassPlan& plan, const Problem& problem, int64_t plane_run, bool keeps_channels,
                int threads) {
  TileSizer(plan, problem, plane_run).run(keeps_channels, threads);
}

}  // namespace fastpool::cpu
