#include "core/cpu/strip/row.h"

#include <utility>

#include "core/base/element.h"
#include "core/cpu/vec/shuffle_order.h"

namespace fastpool::cpu {
namespace {

// Cuts a row into cells, and joins those that are far from its ends.
class RowPlanner {
 public:
  RowPlanner(const Problem& problem, int vector_bytes, StripWindow window)
      : problem_(problem),
        axis_(problem.geometry.axes[kWidth]),
        window_(window),
        forward_(problem.direction == Direction::kForward),
        element_bytes_(static_cast<int>(size_of(problem.dtype))),
        lanes_(vector_bytes / element_bytes_),
        inner_(problem.geometry.inner),
        width_(std::max<int64_t>(inner_, lanes_)),
        span_(width_ * (forward_ ? 1 : window.stride)),
        sources_(axis_.sources(problem.direction) * inner_),
        results_(axis_.results(problem.direction) * inner_) {}

  StripRow plan(int64_t pixel_pitch) const {
    const int64_t cells = ceil_div(results_, span_);
    int64_t begin = 0;
    int64_t end = results_ / span_;
    while (begin < end && !is_inside(begin)) ++begin;
    while (begin < end && !is_inside(end - 1)) --end;
    StripRow row;
    row.overread = inner_ < lanes_ ? 2 * lanes_ + window_.kernel : 0;
    row.overhang = result_at(cells - 1) + span_ - results_;
    for (int64_t cell = 0; cell < cells; cell += row.columns.back().cells) {
      describe(row.columns.emplace_back(), cell, cell == begin && begin < end ? end - begin : 1);
    }
    for (Columns& columns : row.columns) {
      columns.sources = columns.winners;
      if (pixel_pitch != inner_) {
        for (int64_t& at : columns.sources.at) at = at / inner_ * pixel_pitch;
        columns.sources.step = columns.sources.step / inner_ * pixel_pitch;
      } else if (window_.stride == 1) {
        columns.width *= std::exchange(columns.cells, 1);
      }
    }
    // What the last cell stores beyond its row must be overwritten later.
    if (row.overhang > 0) std::reverse(row.columns.begin(), row.columns.end());
    return row;
  }

 private:
  // The last cell steps back to end with the row, or backward with the row's last stride.
  int64_t result_at(int64_t cell) const {
    const int64_t unit = inner_ * (forward_ ? 1 : window_.stride);
    return std::max<int64_t>(std::min(cell * span_, ceil_div(results_, unit) * unit - span_), 0);
  }

  int64_t tap_at(int64_t result, int tap) const {
    if (forward_) return result * window_.stride + (tap - axis_.before) * inner_;
    if (window_.stride == 1) return result + (axis_.before - tap) * inner_;
    return ((result / inner_ + axis_.before - tap + 1) >> 1) * inner_;
  }

  int64_t lane_step() const { return forward_ && window_.zips ? 2 : 1; }

  bool is_inside(int64_t cell) const {
    const int64_t result = result_at(cell);
    const int64_t first = tap_at(result, forward_ ? 0 : window_.kernel - 1);
    const int64_t last =
        tap_at(result, forward_ ? window_.kernel - 1 : 0) + (width_ - 1) * lane_step();
    if (first < 0 || last >= sources_) return false;
    const auto is_full = [&](int64_t at) {
      return axis_.window(at / inner_).count == axis_.kernel;
    };
    return forward_ || problem_.divisor.is_constant || (is_full(first) && is_full(last));
  }

  void describe(Columns& columns, int64_t cell, int64_t cells) const {
    columns.cells = cells;
    columns.width = width_;
    columns.result_at = result_at(cell);
    columns.result_step = span_;
    columns.winners.step = width_ * (forward_ ? window_.stride : 1);
    for (int tap = 0; tap < window_.kernel; ++tap) {
      const int64_t at = tap_at(columns.result_at, tap);
      // A tap with no real lane may lie any distance outside the tensor.
      const bool is_outside = !window_.zips && (at + width_ <= 0 || at >= sources_);
      columns.winners.at[tap] = is_outside ? 0 : at;
      fill_mask(columns, tap, at);
      if (problem_.reduction == Reduction::kSum && (tap == 0 || !forward_)) {
        fill_factors(columns, tap, forward_ ? columns.result_at : at);
      }
    }
  }

  int element_in(int lane) const {
    return lane_step() == 2 ? unzipped_place(lane, lanes_, element_bytes_) : lane;
  }

  void fill_mask(Columns& columns, int tap, int64_t at) const {
    auto& mask = columns.masks[tap];
    mask.fill(std::byte{0xFF});
    if (at >= 0 && at + (lanes_ - 1) * lane_step() < sources_) return;
    write_lanes(mask.data(), lanes_, element_bytes_, lane_step() == 2, [&](int element) {
      const int64_t source = at + element * lane_step();
      return source >= 0 && source < sources_ ? -1 : 0;
    });
  }

  void fill_factors(Columns& columns, int tap, int64_t at) const {
    auto& factors = columns.factors[tap];
    if (problem_.divisor.is_constant) return factors.fill(factor_of(problem_, kWidth, 0));
    for (int i = 0; i < lanes_; ++i) {
      const int lane = problem_.dtype == Dtype::kBFloat16 ? twin_place(i, lanes_) : i;
      const int64_t window = (at + element_in(lane)) / inner_;
      factors[i] = factor_of(problem_, kWidth, std::clamp<int64_t>(window, 0, axis_.output - 1));
    }
  }

  const Problem& problem_;
  const Axis<int64_t>& axis_;
  StripWindow window_;
  bool forward_;
  int element_bytes_, lanes_;
  int64_t inner_;
  int64_t width_, span_;  // of a cell: in each vector loop, and in results
  int64_t sources_, results_;
};

}  // namespace

StripRow plan_strip_row(const Problem& problem, int vector_bytes, StripWindow window,
                        int64_t pixel_pitch) {
  return RowPlanner(problem, vector_bytes, window).plan(pixel_pitch);
}

float factor_of(const Problem& problem, int a, int64_t window) {
  const Divisor& divisor = problem.divisor;
  const double whole = a == kWidth ? divisor.constant : 1;
  const double count = divisor.is_constant
                           ? whole
                           : static_cast<double>(divisor.count(problem.geometry.axes[a], window));
  return static_cast<float>(problem.direction == Direction::kForward ? count : 1 / count);
}

}  // namespace fastpool::cpu
