#include "core/cpu/strip/strips.h"

#include <cstring>

#include "core/base/element.h"
#include "core/base/small_vector.h"
#include "core/cpu/relayout/dense_source.h"
#include "core/cpu/runtime/plane_groups.h"
#include "core/cpu/runtime/shares.h"
#include "core/cpu/separable/table.h"
#include "core/cpu/strip/row.h"
#include "core/cpu/tuning.h"

namespace fastpool::cpu {
namespace {

// A stand-in for part of a tensor, with room on both sides.
class Padded {
 public:
  static constexpr int64_t kMargin = int64_t{3} * kMostVectorBytes;

  uint8_t* holding(int64_t bytes) { return bytes_.with_room(bytes + 2 * kMargin) + kMargin; }
  uint8_t* copying(const void* from, int64_t bytes) {
    return static_cast<uint8_t*>(std::memcpy(holding(bytes), from, bytes));
  }

 private:
  Bytes bytes_;
};

// How a problem is cut into bands.
struct Bands {
  Band dense;  // its pitches
  int64_t rows = 1;
  int64_t per_plane = 1;
  PlaneGroups planes;
  int64_t count = 1;

  Bands(const Problem& problem, StripWindow window, bool is_in_place) {
    const Direction to = problem.direction;
    const auto& [depth, height, width] = problem.geometry.axes;
    dense.channels = problem.geometry.inner;
    dense.sources.row_pitch = width.sources(to) * dense.channels;
    dense.results.row_pitch = width.results(to) * dense.channels;
    dense.sources.plane_pitch = dense.sources.row_pitch * height.sources(to);
    dense.results.plane_pitch = dense.results.row_pitch * height.results(to);
    dense.winners = dense.sources;

    const int64_t input_row_bytes =
        width.input * dense.channels * static_cast<int64_t>(size_of(problem.dtype));
    const int64_t fitting = tuning::kBandBytes / input_row_bytes;
    const int64_t windows = std::max(fitting / window.stride,
                                     tuning::fewest_band_windows(window.kernel, window.stride));
    // Even parts, each a whole number of strides.
    const int64_t unit = to == Direction::kForward ? 1 : window.stride;
    const int64_t parts = ceil_div(height.results(to), windows * unit);
    rows = ceil_div(height.results(to), parts * unit) * unit;
    per_plane = ceil_div(height.results(to), rows);
    const int64_t outer = problem.geometry.outer;
    planes = {outer, is_in_place ? problem.strides->planes[0].size : outer,
              per_plane == 1 ? std::max<int64_t>(fitting / height.input, 1) : 1};
    count = planes.count() * per_plane;
  }
};

// Runs one thread's shares. Each is consecutive bands, and so consecutive results.
class BandRunner {
 public:
  BandRunner(const Problem& problem, const Bands& bands, const StripRow& row, StripKernel kernel,
             bool is_in_place)
      : problem_(problem),
        height_(problem.geometry.axes[kHeight]),
        forward_(problem.direction == Direction::kForward),
        element_bytes_(static_cast<int64_t>(size_of(problem.dtype))),
        bands_(bands),
        row_(row),
        kernel_(kernel),
        is_in_place_(is_in_place),
        band_(bands.dense),
        source_(problem, row.overread) {}

  void run(int64_t begin, int64_t end) {
    const Band::Side& side = band_.results;
    const int64_t own_end = bands_.planes[end / bands_.per_plane].first * side.plane_pitch +
                            end % bands_.per_plane * bands_.rows * side.row_pitch;
    int64_t group = begin / bands_.per_plane;
    int64_t part = begin % bands_.per_plane;
    for (int64_t i = begin; i < end; ++i) {
      if (i == begin || bands_.per_plane > 1) place_rows(part * bands_.rows);
      const Span<int64_t> planes = bands_.planes[group];
      band_.planes = planes.count;
      run_band(place_source(planes.first), elements_of(side, planes.first, result_rows_), own_end);
      if (++part < bands_.per_plane) continue;
      part = 0;
      ++group;
    }
  }

 private:
  void place_rows(int64_t first) {
    result_rows_ = {first, std::min(bands_.rows, height_.results(problem_.direction) - first)};
    source_rows_ = height_.reach(problem_.direction, result_rows_);
    const int64_t window = forward_ ? first : source_rows_.first;
    band_.windows = forward_ ? result_rows_.count : source_rows_.count;
    const int64_t top = height_.start(window);
    rows_above_ = forward_ ? source_rows_.first - top : 0;
    band_.results.first_row =
        forward_ ? 0 : std::min<int64_t>(top - first, 0) * band_.results.row_pitch;
    band_.results.extent = result_rows_.count * band_.results.row_pitch;

    if (problem_.reduction != Reduction::kSum) return;
    if (problem_.divisor.is_constant && std::ssize(factors_) >= band_.windows) return;
    factors_.resize_for_overwrite(band_.windows);
    for (int64_t i = 0; i < band_.windows; ++i) {
      factors_[i] = factor_of(problem_, kHeight, window + i);
    }
    band_.factors = factors_.data();
  }

  Span<int64_t> elements_of(const Band::Side& side, int64_t plane, Span<int64_t> rows) const {
    return {plane * side.plane_pitch + rows.first * side.row_pitch,
            (band_.planes - 1) * side.plane_pitch + rows.count * side.row_pitch};
  }

  // Points the band at its sources, and returns their numbers in a dense tensor.
  Span<int64_t> place_source(int64_t plane) {
    Band::Side& side = band_.sources = bands_.dense.sources;
    const Span<int64_t> elements = elements_of(side, plane, source_rows_);
    const View& view = source_.view();
    const int64_t end = elements.first + elements.count;
    const int64_t first = view.offset_of(elements.first);
    // Only rows of pixels that touch are read beyond their ends, so a copy has the same columns.
    if (is_in_place_ && (row_.overread == 0 ||
                         source_.has_room_around(
                             {first, view.offset_of(std::max<int64_t>(end - 1, 0)) + 1 - first}))) {
      band_.source = view.address_of(elements.first);
      side.row_pitch = problem_.strides->axes[kHeight];
      side.plane_pitch = problem_.strides->planes[0].stride;
    } else {
      band_.source = source_.holding(elements);
    }
    side.first_row = -rows_above_ * side.row_pitch;
    side.extent = source_rows_.count * side.row_pitch;

    Ahead& ahead = band_.next_sources = {reinterpret_cast<uintptr_t>(view.address_of(end))};
    const int64_t run = view.dense_run();
    ahead.pitch = view.dimension(1).stride * element_bytes_;
    ahead.gap = ahead.pitch - run * element_bytes_;
    if (ahead.gap >= tuning::kFewestSkippedBytes)
      ahead.run_end = ahead.at + (run - end % run) * element_bytes_;
    return elements;
  }

  // Vectors overhang the ends of rows, so a band at the end of a tensor, or of this share's
  // results, goes through a padded copy.
  void run_band(Span<int64_t> sources, Span<int64_t> results, int64_t own_end) {
    auto* const result = static_cast<uint8_t*>(problem_.result) + results.first * element_bytes_;
    auto* offsets = static_cast<uint8_t*>(problem_.winners);
    if (offsets != nullptr) offsets += forward_ ? results.first : sources.first;
    const int64_t sources_after =
        problem_.geometry.source_count(problem_.direction) - sources.first - sources.count;
    const bool pads_result = results.first + results.count + row_.overhang > own_end;
    const bool pads_offsets =
        offsets != nullptr &&
        (forward_ ? pads_result : std::min(sources.first, sources_after) < row_.overread);

    band_.result =
        pads_result ? result_.holding((results.count + row_.overhang) * element_bytes_) : result;
    band_.offsets = !pads_offsets ? offsets
                    : forward_    ? offsets_.holding(results.count)
                                  : offsets_.copying(offsets, sources.count);
    band_.next_results = reinterpret_cast<uintptr_t>(result + results.count * element_bytes_);
    for (const Columns& columns : row_.columns) kernel_(problem_, band_, columns);
    if (pads_result) std::memcpy(result, band_.result, results.count * element_bytes_);
    if (pads_offsets && forward_) std::memcpy(offsets, band_.offsets, results.count);
    report_written(problem_, result, results.count);
  }

  const Problem& problem_;
  const Axis<int64_t>& height_;
  bool forward_;
  int64_t element_bytes_;
  const Bands& bands_;
  const StripRow& row_;
  StripKernel kernel_;
  bool is_in_place_;
  Band band_;
  Span<int64_t> source_rows_, result_rows_;
  int64_t rows_above_ = 0;  // of padding
  SmallVector<float, 32> factors_;
  DenseSource source_;
  Padded result_, offsets_;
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

}  // namespace

std::optional<size_t> find_strip_window(const Problem& problem, int vector_bytes) {
  const auto element_bytes = static_cast<int64_t>(size_of(problem.dtype));
  const bool is_short_float = problem.dtype == Dtype::kFloat32 || is_half(problem.dtype);
  const bool records_offsets =
      problem.winner_format == Winners::kNone || problem.winner_format == Winners::kOffset8;
  const bool has_kernel = problem.reduction == Reduction::kSum ||
                          (problem.reduction == Reduction::kExtreme && !problem.by_magnitude);
  if (!is_short_float || !records_offsets || !has_kernel) return std::nullopt;
  const auto found =
      std::find_if(kStripWindows.begin(), kStripWindows.end(), [&](StripWindow window) {
        return fits_strip(problem.geometry, window, vector_bytes / element_bytes);
      });
  if (found == kStripWindows.end()) return std::nullopt;
  return found - kStripWindows.begin();
}

bool strips_follow_strides(const Problem& problem, int vector_bytes) {
  const auto [depth, row, pixel] = problem.strides->axes;
  const int64_t inner = problem.geometry.inner;
  // Forward, a kernel tells a row of padding by its offset.
  return (row > 0 || problem.direction == Direction::kBackward) &&
         (pixel == inner || inner * static_cast<int64_t>(size_of(problem.dtype)) >= vector_bytes);
}

void run_strips(const Problem& problem, int vector_bytes, StripWindow window, StripKernel kernel,
                bool is_in_place) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const StripRow row = plan_strip_row(problem, vector_bytes, window,
                                      is_in_place ? problem.strides->axes[kWidth] : geometry.inner);
  const Bands bands(problem, window, is_in_place);
  const int64_t elements =
      geometry.source_count(problem.direction) + geometry.result_count(problem.direction);
  const int64_t grain = ceil_div(tuning::kThreadElements, ceil_div(elements, bands.count));
  share_out(bands.count, grain, [&](Shares& shares) {
    BandRunner runner(problem, bands, row, kernel, is_in_place);
    while (const auto share = shares.take()) runner.run(share->first, share->first + share->count);
  });
}

}  // namespace fastpool::cpu
