#include "core/cpu/strip/strips.h"

#include <cstring>

#include "core/base/element.h"
#include "core/base/small_vector.h"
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
    const int64_t windows = std::max(fitting / window.stride,
                                     tuning::fewest_band_windows(window.kernel, window.stride));
    // Even parts, each a whole number of strides.
    const int64_t unit = to == Direction::kForward ? 1 : window.stride;
    const int64_t parts = ceil_div(height.results(to), windows * unit);
    rows = ceil_div(height.results(to), parts * unit) * unit;
    per_plane = ceil_div(height.results(to), rows);
    if (per_plane == 1) planes = std::max<int64_t>(fitting / height.input, 1);
    count = ceil_div(problem.geometry.outer, planes) * per_plane;
  }
};

// Runs one thread's shares. Each is consecutive bands, and so consecutive results.
class BandRunner {
 public:
  BandRunner(const Problem& problem, const Bands& bands, const StripRow& row, StripKernel kernel)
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
    const int64_t own_end =
        std::min(end / bands_.per_plane * bands_.planes, planes) * side.plane_pitch +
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
    const Span<int64_t> sources = height_.reach(problem_.direction, {first, count});
    const int64_t window = forward_ ? first : sources.first;
    first_source_ = sources.first;
    band_.windows = forward_ ? count : sources.count;
    const int64_t top = height_.start(window);
    band_.sources.first_row = forward_ ? (top - sources.first) * band_.sources.row_pitch : 0;
    band_.results.first_row =
        forward_ ? 0 : std::min<int64_t>(top - first, 0) * band_.results.row_pitch;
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

  // Vectors overhang the ends of rows, so a band at the end of the source, or of this share's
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
    band_.result =
        pads_result ? result_.holding((results.count + row_.overhang) * element_bytes_) : result;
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
  const StripRow& row_;
  StripKernel kernel_;
  Band band_;
  int64_t first_source_ = 0;
  SmallVector<float, 32> factors_;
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

}  // namespace

std::optional<size_t> find_strip_window(const Problem& problem, int vector_bytes) {
  const auto element_bytes = static_cast<int64_t>(size_of(problem.dtype));
  const bool is_narrow_float = problem.dtype == Dtype::kFloat32 || is_half(problem.dtype);
  const bool records_offsets =
      problem.winner_format == Winners::kNone || problem.winner_format == Winners::kOffset8;
  const bool has_kernel = problem.reduction == Reduction::kSum ||
                          (problem.reduction == Reduction::kExtreme && !problem.by_magnitude);
  if (!is_narrow_float || !records_offsets || !has_kernel) return std::nullopt;
  const auto found =
      std::find_if(kStripWindows.begin(), kStripWindows.end(), [&](StripWindow window) {
        return fits_strip(problem.geometry, window, vector_bytes / element_bytes);
      });
  if (found == kStripWindows.end()) return std::nullopt;
  return found - kStripWindows.begin();
}

void run_strips(const Problem& problem, int vector_bytes, StripWindow window, StripKernel kernel) {
  const StripRow row = plan_strip_row(problem, vector_bytes, window);
  const Bands bands(problem, window);
  const Geometry<int64_t>& geometry = problem.geometry;
  const int64_t elements =
      geometry.source_count(problem.direction) + geometry.result_count(problem.direction);
  const int64_t grain = ceil_div(tuning::kThreadElements, ceil_div(elements, bands.count));
  share_out(bands.count, grain, [&](Shares& shares) {
    BandRunner runner(problem, bands, row, kernel);
    while (const auto share = shares.take()) runner.run(share->first, share->first + share->count);
  });
}

}  // namespace fastpool::cpu
