// The backward of max and min for any windows. A thread owns a band of the input's gradient, so it
// can add each output's gradient at its winner, in cache and always in the same order.
#include <vector>

#include "cpu/distances.h"
#include "cpu/shares.h"
#include "cpu/simd/entry_points.h"
#include "cpu/simd/memory.h"
#include "cpu/table.h"
#include "window/winners.h"

namespace fastpool::cpu::CPU_CAPABILITY {
namespace {

// Planes are cut along their outermost axis only, so a band is one range of indices.
struct Bands {
  int axis = kWidth;
  int64_t row_pixels = 1;
  int64_t rows = 1;
  int64_t per_plane = 1;
  int64_t channels = 1;
  int64_t channel_groups = 1;
  int64_t planes = 1;  // small ones are zeroed together

  explicit Bands(const Geometry<int64_t>& geometry) : channels(geometry.inner) {
    for (int a = kHeight; a >= kDepth; --a) {
      if (geometry.axes[a].input > 1 || geometry.axes[a].output > 1) axis = a;
    }
    const Axis<int64_t>& cut = geometry.axes[axis];
    row_pixels = geometry.input_plane() / cut.input;
    // A band visits every window that reaches into it.
    const int64_t shared = std::min({cut.extent(), cut.input, tuning::kMostScatterRows});
    const int64_t fewest =
        cut.overlaps() ? tuning::kRowsPerSharedRow * cut.most_taps(Direction::kForward) : shared;
    rows =
        std::min(std::max(tuning::kScatterElements / (row_pixels * channels), fewest), cut.input);
    per_plane = ceil_div(cut.input, rows);
    const int64_t fitting =
        tuning::kMostScratchBytes / int64_t{sizeof(float)} / (rows * row_pixels);
    channels = std::min(
        channels, std::max<int64_t>(fitting / tuning::kChannelGroup, 1) * tuning::kChannelGroup);
    if (!geometry.any_axis([](const auto& each) { return each.overlaps(); }))
      channels = geometry.inner;
    channel_groups = ceil_div(geometry.inner, channels);
    if (per_plane * channel_groups == 1) {
      planes = std::max<int64_t>(tuning::kScatterElements / (rows * row_pixels * channels), 1);
    }
  }
};

template <class T, class Winner>
class Scatter {
  static constexpr bool kOffsets = std::is_same_v<Winner, uint8_t>;

 public:
  Scatter(const Problem& problem, const Bands& bands)
      : problem_(problem),
        geometry_(problem.geometry),
        bands_(bands),
        // Halves are summed in float, unless no element can get two gradients.
        in_place_(!kIsHalf<T> ||
                  !geometry_.any_axis([](const auto& axis) { return axis.overlaps(); })),
        sparse_(geometry_.output_plane() * tuning::kSparseWinners <= geometry_.input_plane()) {
    if (kOffsets) distances_ = offset_distances(geometry_);
    if (!in_place_) sums_.resize(bands.rows * bands.row_pixels * bands.channels + kLanesOf<float>);
  }

  void run(Span<int64_t> planes, int64_t band, int64_t group) {
    if (band != band_) find_windows(planes.first, band);
    const int64_t inner = geometry_.inner;
    const int64_t channel = group * bands_.channels;
    const int64_t channels = std::min(bands_.channels, inner - channel);
    const int64_t runs = channels == inner ? 1 : pixels_.count;
    const int64_t run = pixels_.count * channels / runs;
    T* result = static_cast<T*>(problem_.result) + channel +
                (planes.first * geometry_.input_plane() + pixels_.first) * inner;
    for (int64_t i = 0; (in_place_ || sparse_) && i < runs; ++i) {
      std::memset(static_cast<void*>(result + i * inner), 0, planes.count * run * sizeof(T));
    }
    for (int64_t plane = planes.first; plane < planes.first + planes.count;
         ++plane, result += run) {
      if (geometry_.samples != nullptr) find_windows(plane, band);
      const auto visit = [&](auto add) {
        for_each_winner(plane * geometry_.output_plane() * inner + channel, channels, add);
      };
      if constexpr (!kIsHalf<T>) {
        visit([=](T gradient, Place pixel, int64_t c) { result[pixel * inner + c] += gradient; });
      } else if (in_place_) {
        visit([=](T gradient, Place pixel, int64_t c) { result[pixel * inner + c] = gradient; });
      } else if (float* const sums = sums_.data(); sparse_) {
        visit([=](T gradient, Place pixel, int64_t c) {
          result[pixel * inner + c] = sums[pixel * channels + c] += gradient;
        });
        visit([=](T /*gradient*/, Place pixel, int64_t c) { sums[pixel * channels + c] = 0; });
      } else {
        visit([=](T gradient, Place pixel, int64_t c) { sums[pixel * channels + c] += gradient; });
        for (int64_t i = 0; i < runs; ++i) {
          for_each_vector<kLanesOf<float>>(run, [&](int64_t at) FASTPOOL_INLINE_LAMBDA {
            store_as(result + i * inner + at, load_as<float>(sums + i * run + at),
                     run >= kLanesOf<float>, run);
          });
        }
        std::fill_n(sums, runs * run, 0.0F);
      }
    }
  }

 private:
  void find_windows(int64_t plane, int64_t band) {
    band_ = band;
    const int64_t first_row = band * bands_.rows;
    const int64_t rows = std::min(bands_.rows, geometry_.axes[bands_.axis].input - first_row);
    pixels_ = {first_row * bands_.row_pixels, rows * bands_.row_pixels};
    for (int a = 0; a < kAxes; ++a) {
      const Axis<int64_t> axis = geometry_.axis(a, plane);
      windows_[a] = a == bands_.axis && bands_.per_plane > 1
                        ? sources_of(axis, Direction::kBackward, {first_row, rows})
                        : Span<int64_t>{0, axis.output};
      starts_[a].resize(kOffsets ? windows_[a].count : 0);
      for (size_t i = 0; i < starts_[a].size(); ++i) {
        starts_[a][i] = axis.start(windows_[a].first + static_cast<int64_t>(i));
      }
    }
  }

  // Calls `visit(gradient, pixel, channel)` for each winner in the band.
  template <class Visit>
  [[gnu::noinline]] void for_each_winner(int64_t source_at, int64_t channels,
                                         const Visit visit) const {
    const auto& [depth, height, width] = geometry_.axes;
    const int64_t inner = geometry_.inner;
    const int64_t columns = windows_[kWidth].count;
    const Place* const starts = starts_[kWidth].data();
    const Place* const distances = distances_.data();
    const size_t taps = distances_.size();
    const auto pixels = static_cast<Place>(pixels_.count);
    for (int64_t d = 0; d < windows_[kDepth].count; ++d) {
      for (int64_t h = 0; h < windows_[kHeight].count; ++h) {
        const int64_t row =
            (windows_[kDepth].first + d) * height.output + windows_[kHeight].first + h;
        const int64_t at = source_at + (row * width.output + windows_[kWidth].first) * inner;
        const T* const gradients = static_cast<const T*>(problem_.source) + at;
        const Winner* const winners = static_cast<const Winner*>(problem_.winners) + at;
        Place origin = -static_cast<Place>(pixels_.first);
        if constexpr (kOffsets) {
          origin += (starts_[kDepth][d] * height.input + starts_[kHeight][h]) * width.input;
        }
        const auto add = [&](Place start, int64_t from, int64_t c) FASTPOOL_INLINE_LAMBDA {
          auto pixel = static_cast<Place>(winners[from]);
          if constexpr (kOffsets) {
            if (pixel >= taps) return;
            pixel = distances[pixel];
          }
          pixel += start;
          if (pixel < pixels) visit(gradients[from], pixel, c);
        };
        const auto start = [&](int64_t w) { return kOffsets ? origin + starts[w] : origin; };
        if (inner == 1) {
          // Neighbouring windows often share their winner, and each sum would wait for the last.
          const int64_t part = columns / tuning::kScatteredParts;
          for (int64_t w = 0; w < part; ++w) {
            unrolled<tuning::kScatteredParts>(
                [&](int p) FASTPOOL_INLINE_LAMBDA { add(start(w + p * part), w + p * part, 0); });
          }
          for (int64_t w = part * tuning::kScatteredParts; w < columns; ++w) add(start(w), w, 0);
          continue;
        }
        for (int64_t w = 0; w < columns; ++w) {
          const Place window_start = start(w);
          for (int64_t c = 0; c < channels; ++c) add(window_start, w * inner + c, c);
        }
      }
    }
  }

  const Problem& problem_;
  const Geometry<int64_t>& geometry_;
  const Bands& bands_;
  bool in_place_;
  bool sparse_;  // so few winners that visiting them twice beats converting every sum
  std::vector<Place> distances_;
  std::vector<float> sums_;  // all zero between bands

  int64_t band_ = -1;
  Span<int64_t> pixels_;
  PerAxis<Span<int64_t>> windows_;
  PerAxis<std::vector<Place>> starts_;
};

template <class T, class Winner>
void scatter_bands(const Problem& problem) {
  const Bands bands(problem.geometry);
  const int64_t per_plane = bands.per_plane * bands.channel_groups;
  const int64_t grain = ceil_div(tuning::kThreadElements,
                                 bands.planes * bands.rows * bands.row_pixels * bands.channels);
  const int64_t outer = problem.geometry.outer;
  share_out(ceil_div(outer, bands.planes) * per_plane, grain, [&](Shares& shares) {
    Scatter<T, Winner> scatter(problem, bands);
    const Divider<int64_t> groups(bands.channel_groups);
    const Divider<int64_t> bands_in_plane(bands.per_plane);
    shares.for_each_item([&](int64_t rest) {
      const int64_t group = groups.peel(rest);
      const int64_t band = bands_in_plane.peel(rest);
      const int64_t plane = rest * bands.planes;
      scatter.run({plane, std::min(bands.planes, outer - plane)}, band, group);
    });
  });
}

}  // namespace

void scatter(const Problem& problem) {
  for_floating_type(problem.dtype, [&]<class T>() {
    for_winner_type(problem.winner_format,
                    [&]<class Winner>() { scatter_bands<T, Winner>(problem); });
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
