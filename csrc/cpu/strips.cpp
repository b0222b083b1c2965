#include "cpu/strips.h"

#include <ATen/Parallel.h>
#include <c10/util/SmallVector.h>

#include <cstring>

#include "cpu/shuffle_order.h"
#include "cpu/table.h"
#include "cpu/tuning.h"
#include "window/element.h"

namespace fastpool::cpu {
namespace {

struct Row {
  c10::SmallVector<Columns, 3> columns;
  // How many elements beyond a row its vectors may load, and store.
  int64_t overread = 0;
  int64_t overhang = 0;
};

// What a window's count on one axis does to a sum: forward it divides, backward it multiplies.
float factor_of(const Problem& problem, int a, int64_t window) {
  const Divisor& divisor = problem.divisor;
  const double whole = a == kWidth ? divisor.constant : 1;
  const double count = divisor.is_constant
                           ? whole
                           : static_cast<double>(divisor.count(problem.geometry.axes[a], window));
  return static_cast<float>(problem.direction == Direction::kForward ? count : 1 / count);
}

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

  Row plan() const {
    const int64_t cells = ceil_div(results_, span_);
    int64_t begin = 0;
    int64_t end = results_ / span_;
    while (begin < end && !is_inside(begin)) ++begin;
    while (begin < end && !is_inside(end - 1)) --end;
    Row row;
    row.overread = inner_ < lanes_ ? 2 * lanes_ + window_.kernel : 0;
    row.overhang = result_at(cells - 1) + span_ - results_;
    for (int64_t cell = 0; cell < cells; cell += row.columns.back().cells) {
      describe(row.columns.emplace_back(), cell, cell == begin && begin < end ? end - begin : 1);
    }
    for (Columns& columns : row.columns) {
      if (window_.stride == 1) columns.width *= std::exchange(columns.cells, 1);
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
    const auto is_full = [&](int64_t at) { return axis_.window(at / inner_).count == axis_.kernel; };
    return forward_ || problem_.divisor.is_constant || (is_full(first) && is_full(last));
  }

  void describe(Columns& columns, int64_t cell, int64_t cells) const {
    columns.cells = cells;
    columns.width = width_;
    columns.result_at = result_at(cell);
    columns.result_step = span_;
    columns.source_step = width_ * (forward_ ? window_.stride : 1);
    for (int tap = 0; tap < window_.kernel; ++tap) {
      const int64_t at = tap_at(columns.result_at, tap);
      // A tap with no real lane may lie any distance outside the tensor.
      const bool is_outside = !window_.zips && (at + width_ <= 0 || at >= sources_);
      columns.tap_at[tap] = is_outside ? 0 : at;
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
    for (int lane = 0; lane < lanes_; ++lane) {
      const int64_t source = at + element_in(lane) * lane_step();
      if (source >= 0 && source < sources_) continue;
      std::fill_n(mask.begin() + ptrdiff_t{lane} * element_bytes_, element_bytes_, std::byte{0});
    }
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

// A stand-in for part of a tensor, with room on both sides.
class Padded {
 public:
  static constexpr int64_t kMargin = int64_t{3} * kMostVectorBytes;

  uint8_t* holding(int64_t bytes) {
    return bytes_.with_room(bytes + 2 * kMargin) + kMargin;
  }
  uint8_t* copying(const void* from, int64_t bytes) {
    return static_cast<uint8_t*>(std::memcpy(holding(bytes), from, bytes));
  }

 private:
  Bytes bytes_;
};

// How a problem is cut into bands.
struct Bands {
  Band pitches;
  int64_t rows = 1;
  int64_t per_plane = 1;
  int64_t planes = 1;
  int64_t count = 1;

  Bands(const Problem& problem, StripWindow window) {
    const Direction to = problem.direction;
    const auto& [depth, height, width] = problem.geometry.axes;
    pitches.channels = problem.geometry.inner;
    pitches.sources.row_pitch = width.sources(to) * pitches.channels;
    pitches.results.row_pitch = width.results(to) * pitches.channels;
    pitches.sources.plane_pitch = pitches.sources.row_pitch * height.sources(to);
    pitches.results.plane_pitch = pitches.results.row_pitch * height.results(to);

    const int64_t input_row_bytes =
        width.input * pitches.channels * static_cast<int64_t>(size_of(problem.dtype));
    const int64_t fitting = tuning::kBandBytes / input_row_bytes;
    const int64_t windows = std::max(fitting / window.stride, tuning::fewest_band_windows(window.kernel, window.stride));
    const int64_t most_rows = windows * (to == Direction::kForward ? 1 : window.stride);
    per_plane = ceil_div(height.results(to), most_rows);
    rows = ceil_div(height.results(to), per_plane);
    if (to == Direction::kBackward) rows = ceil_div<int64_t>(rows, window.stride) * window.stride;
    per_plane = ceil_div(height.results(to), rows);
    if (per_plane == 1) planes = std::max<int64_t>(fitting / height.input, 1);
    count = ceil_div(problem.geometry.outer, planes) * per_plane;
  }
};

// One thread's share: consecutive bands, and so consecutive results.
class BandRunner {
 public:
  BandRunner(const Problem& problem, const Bands& bands, const Row& row, StripKernel kernel)
      : problem_(problem),
        height_(problem.geometry.axes[kHeight]),
        forward_(problem.direction == Direction::kForward),
        element_bytes_(static_cast<int64_t>(size_of(problem.dtype))),
        bands_(bands),
        row_(row),
        kernel_(kernel),
        band_(bands.pitches) {}

  void run(int64_t begin, int64_t end) {
    const Band::Side& side = band_.results;
    const int64_t planes = problem_.geometry.outer;
    const int64_t own_end = std::min(end / bands_.per_plane * bands_.planes, planes) * side.plane_pitch +
                            end % bands_.per_plane * bands_.rows * side.row_pitch;
    int64_t plane = begin / bands_.per_plane * bands_.planes;
    int64_t part = begin % bands_.per_plane;
    for (int64_t i = begin; i < end; ++i) {
      if (i == begin || bands_.per_plane > 1) place_rows(part * bands_.rows);
      band_.planes = std::min(bands_.planes, planes - plane);
      run_band(elements_of(band_.sources, plane, first_source_),
               elements_of(band_.results, plane, part * bands_.rows), own_end);
      if (++part < bands_.per_plane) continue;
      part = 0;
      plane += bands_.planes;
    }
  }

 private:
  void place_rows(int64_t first) {
    const int64_t count = std::min(bands_.rows, height_.results(problem_.direction) - first);
    const Span<int64_t> sources = sources_of(height_, problem_.direction, {first, count});
    const int64_t window = forward_ ? first : sources.first;
    first_source_ = sources.first;
    band_.windows = forward_ ? count : sources.count;
    const int64_t top = height_.start(window);
    band_.sources.first_row = forward_ ? (top - sources.first) * band_.sources.row_pitch : 0;
    band_.results.first_row = forward_ ? 0 : std::min<int64_t>(top - first, 0) * band_.results.row_pitch;
    band_.sources.extent = sources.count * band_.sources.row_pitch;
    band_.results.extent = count * band_.results.row_pitch;

    if (problem_.reduction != Reduction::kSum) return;
    if (problem_.divisor.is_constant && std::ssize(factors_) >= band_.windows) return;
    factors_.resize_for_overwrite(band_.windows);
    for (int64_t i = 0; i < band_.windows; ++i) {
      factors_[i] = factor_of(problem_, kHeight, window + i);
    }
    band_.factors = factors_.data();
  }

  Span<int64_t> elements_of(const Band::Side& side, int64_t plane, int64_t row) const {
    return {plane * side.plane_pitch + row * side.row_pitch,
            (band_.planes - 1) * side.plane_pitch + side.extent};
  }

  // Vectors overhang the ends of rows, so a band at the end of the source, or of this thread's
  // results, goes through a padded copy.
  void run_band(Span<int64_t> sources, Span<int64_t> results, int64_t own_end) {
    const auto* const source =
        static_cast<const uint8_t*>(problem_.source) + sources.first * element_bytes_;
    auto* const result = static_cast<uint8_t*>(problem_.result) + results.first * element_bytes_;
    auto* offsets = static_cast<uint8_t*>(problem_.winners);
    if (offsets != nullptr) offsets += forward_ ? results.first : sources.first;
    const int64_t sources_after =
        problem_.geometry.source_count(problem_.direction) - sources.first - sources.count;
    const bool pads_source = std::min(sources.first, sources_after) < row_.overread;
    const bool pads_result = results.first + results.count + row_.overhang > own_end;
    const bool pads_offsets = offsets != nullptr && (forward_ ? pads_result : pads_source);

    band_.source = pads_source ? source_.copying(source, sources.count * element_bytes_) : source;
    band_.result = pads_result ? result_.holding((results.count + row_.overhang) * element_bytes_) : result;
    band_.offsets = !pads_offsets ? offsets
                    : forward_    ? offsets_.holding(results.count)
                                  : offsets_.copying(offsets, sources.count);
    band_.sources.ahead = reinterpret_cast<uintptr_t>(source + sources.count * element_bytes_);
    band_.results.ahead = reinterpret_cast<uintptr_t>(result + results.count * element_bytes_);
    for (const Columns& columns : row_.columns) kernel_(problem_, band_, columns);
    if (pads_result) std::memcpy(result, band_.result, results.count * element_bytes_);
    if (pads_offsets && forward_) std::memcpy(offsets, band_.offsets, results.count);
  }

  const Problem& problem_;
  const Axis<int64_t>& height_;
  bool forward_;
  int64_t element_bytes_;
  const Bands& bands_;
  const Row& row_;
  StripKernel kernel_;
  Band band_;
  int64_t first_source_ = 0;
  c10::SmallVector<float, 32> factors_;
  Padded source_, result_, offsets_;
};

bool fits_strip(const Geometry<int64_t>& geometry, StripWindow window, int64_t lanes) {
  const int64_t middle = middle_tap(window.kernel);
  const auto fits = [&](const Axis<int64_t>& axis) {
    return axis.is_undilated() && axis.kernel == window.kernel && axis.stride == window.stride &&
           axis.before <= middle && axis.start(axis.output - 1) + middle < axis.input;
  };
  const bool fills_lanes =
      window.stride == 1 || (window.zips ? geometry.inner == 1 : geometry.inner >= lanes);
  const auto& [depth, height, width] = geometry.axes;
  return fills_lanes && depth.is_unit() && fits(height) && fits(width);
}

bool are_passes_faster(const Problem& problem, StripWindow window, int vector_bytes) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const auto element_bytes = static_cast<int64_t>(size_of(problem.dtype));
  const bool sums = problem.reduction == Reduction::kSum;
  // They take many channels in the order of memory, which wins where a strip saves little work.
  if (geometry.inner * element_bytes >= tuning::kMostBlockBytes) {
    return window.stride == 1 ? !sums : window.kernel == 2 && problem.dtype == Dtype::kFloat32;
  }
  // They sum halves half a vector at a time.
  const int64_t row_bytes = geometry.axes[kWidth].output * geometry.inner * element_bytes;
  return sums && problem.direction == Direction::kForward && problem.dtype != Dtype::kFloat32 &&
         2 * row_bytes <= vector_bytes;
}

}  // namespace

std::optional<size_t> find_strip_window(const Problem& problem, int vector_bytes) {
  const auto element_bytes = static_cast<int64_t>(size_of(problem.dtype));
  const bool is_narrow_float = problem.dtype == Dtype::kFloat32 ||
                               problem.dtype == Dtype::kFloat16 ||
                               problem.dtype == Dtype::kBFloat16;
  const bool records_offsets =
      problem.winner_format == Winners::kNone || problem.winner_format == Winners::kOffset8;
  if (!is_narrow_float || !records_offsets || problem.by_magnitude ||
      problem.reduction == Reduction::kLp) {
    return std::nullopt;
  }
  const auto found = std::find_if(kStripWindows.begin(), kStripWindows.end(), [&](StripWindow window) {
    return fits_strip(problem.geometry, window, vector_bytes / element_bytes);
  });
  if (found == kStripWindows.end() || are_passes_faster(problem, *found, vector_bytes)) return std::nullopt;
  return found - kStripWindows.begin();
}

void run_strips(const Problem& problem, int vector_bytes, StripWindow window, StripKernel kernel) {
  const Row row = RowPlanner(problem, vector_bytes, window).plan();
  const Bands bands(problem, window);
  const Geometry<int64_t>& geometry = problem.geometry;
  const int64_t elements =
      geometry.source_count(problem.direction) + geometry.result_count(problem.direction);
  const int64_t grain = ceil_div(tuning::kThreadElements, ceil_div(elements, bands.count));
  at::parallel_for(0, bands.count, grain, [&](int64_t begin, int64_t end) {
    BandRunner(problem, bands, row, kernel).run(begin, end);
  });
}

}  // namespace fastpool::cpu
