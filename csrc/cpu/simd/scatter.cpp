// The backward of max and min for any windows. A thread owns a band of the input's gradient, so it
// can add each output's gradient at its winner, in cache and always in the same order.
#include <ATen/Parallel.h>

#include <vector>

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

  explicit Bands(const Geometry<int64_t>& geometry) : channels(geometry.inner) {
    for (int a = kHeight; a >= kDepth; --a) {
      if (geometry.axes[a].input > 1 || geometry.axes[a].output > 1) axis = a;
    }
    const Axis<int64_t>& cut = geometry.axes[axis];
    row_pixels = geometry.input_plane() / cut.input;
    // A band visits every window that reaches into it.
    const int64_t shared = cut.output > 1 ? std::min(cut.extent(), cut.input) : 1;
    const int64_t fewest = cut.overlaps() ? tuning::kRowsPerSharedRow * shared : shared;
    rows = std::min(std::max(tuning::kScatterElements / (row_pixels * channels), fewest), cut.input);
    per_plane = ceil_div(cut.input, rows);
    const int64_t fitting = tuning::kMostScratchBytes / int64_t{sizeof(float)} / (rows * row_pixels);
    channels = std::min(channels, std::max<int64_t>(fitting / tuning::kChannelGroup, 1) *
                                      tuning::kChannelGroup);
    channel_groups = ceil_div(geometry.inner, channels);
  }
};

// Unsigned, because the places of taps far out in the padding may wrap.
using Place = uint64_t;

// How far each offset lies from the start of its window.
std::vector<Place> offset_distances(const Geometry<int64_t>& geometry) {
  const auto& [depth, height, width] = geometry.axes;
  std::vector<Place> distances;
  for (Place d = 0; d < static_cast<Place>(depth.kernel); ++d) {
    for (Place h = 0; h < static_cast<Place>(height.kernel); ++h) {
      for (Place w = 0; w < static_cast<Place>(width.kernel); ++w) {
        distances.push_back((d * depth.dilation * height.input + h * height.dilation) * width.input +
                            w * width.dilation);
      }
    }
  }
  return distances;
}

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
                  !geometry_.any_axis([](const auto& axis) { return axis.overlaps(); })) {
    if (kOffsets) distances_ = offset_distances(geometry_);
  }

  void run(int64_t plane, int64_t band, int64_t group) {
    if (band != band_ || geometry_.samples != nullptr) find_windows(plane, band);
    const int64_t channel = group * bands_.channels;
    const int64_t channels = std::min(bands_.channels, geometry_.inner - channel);
    const int64_t source_at = plane * geometry_.output_plane() * geometry_.inner + channel;
    T* const result = static_cast<T*>(problem_.result) + channel +
                      (plane * geometry_.input_plane() + pixels_.first) * geometry_.inner;
    const bool dense = channels == geometry_.inner;
    const int64_t runs = dense ? 1 : pixels_.count;
    const int64_t run = dense ? pixels_.count * channels : channels;
    if (in_place_) {
      for (int64_t i = 0; i < runs; ++i) {
        std::memset(static_cast<void*>(result + i * geometry_.inner), 0, run * sizeof(T));
      }
      add_gradients(source_at, channels, result, geometry_.inner);
    } else if constexpr (kIsHalf<T>) {
      float* const sums = sums_.with_room(runs * run).values;
      std::fill_n(sums, runs * run, 0.0F);
      add_gradients(source_at, channels, sums, channels);
      for (int64_t i = 0; i < runs; ++i) {
        for_each_vector<kLanesOf<float>>(run, [&](int64_t at) FASTPOOL_INLINE_LAMBDA {
          store_as(result + i * geometry_.inner + at, load_as<float>(sums + i * run + at),
                   run >= kLanesOf<float>, run);
        });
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
      windows_[a] = a == bands_.axis ? sources_of(axis, Direction::kBackward, {first_row, rows})
                                     : Span<int64_t>{0, axis.output};
      starts_[a].resize(kOffsets ? windows_[a].count : 0);
      for (size_t i = 0; i < starts_[a].size(); ++i) {
        starts_[a][i] = axis.start(windows_[a].first + static_cast<int64_t>(i));
      }
    }
  }

  template <class Total>
  void add_gradients(int64_t source_at, int64_t channels, Total* totals, int64_t pitch) const {
    const auto& [depth, height, width] = geometry_.axes;
    const int64_t inner = geometry_.inner;
    const int64_t columns = windows_[kWidth].count;
    const Place* const starts = starts_[kWidth].data();
    const Place* const distances = distances_.data();
    const size_t taps = distances_.size();
    const auto pixels = static_cast<Place>(pixels_.count);
    for (int64_t d = 0; d < windows_[kDepth].count; ++d) {
      for (int64_t h = 0; h < windows_[kHeight].count; ++h) {
        const int64_t row = (windows_[kDepth].first + d) * height.output + windows_[kHeight].first + h;
        const int64_t at = source_at + (row * width.output + windows_[kWidth].first) * inner;
        const T* const gradients = static_cast<const T*>(problem_.source) + at;
        const Winner* const winners = static_cast<const Winner*>(problem_.winners) + at;
        Place origin = -static_cast<Place>(pixels_.first);
        if constexpr (kOffsets) {
          origin += (starts_[kDepth][d] * height.input + starts_[kHeight][h]) * width.input;
        }
        const auto add = [&](int64_t w, int64_t from, int64_t c, int64_t step) FASTPOOL_INLINE_LAMBDA {
          auto pixel = static_cast<Place>(winners[from]);
          if constexpr (kOffsets) {
            if (pixel >= taps) return;
            pixel = starts[w] + distances[pixel];
          }
          pixel += origin;
          if (pixel >= pixels) return;
          Total& total = totals[pixel * step + c];
          if constexpr (kIsHalf<Total>) {
            total = gradients[from];
          } else {
            total += static_cast<Total>(gradients[from]);
          }
        };
        if (inner == 1) {
          for (int64_t w = 0; w < columns; ++w) add(w, w, 0, 1);
          continue;
        }
        for (int64_t w = 0; w < columns; ++w) {
          for (int64_t c = 0; c < channels; ++c) add(w, w * inner + c, c, pitch);
        }
      }
    }
  }

  const Problem& problem_;
  const Geometry<int64_t>& geometry_;
  const Bands& bands_;
  bool in_place_;
  std::vector<Place> distances_;
  Buffer<Sum<VectorLanes<float>>> sums_;

  int64_t band_ = -1;
  Span<int64_t> pixels_;
  PerAxis<Span<int64_t>> windows_;
  PerAxis<std::vector<Place>> starts_;
};

template <class T, class Winner>
void scatter_bands(const Problem& problem) {
  const Bands bands(problem.geometry);
  const int64_t per_plane = bands.per_plane * bands.channel_groups;
  const int64_t grain =
      ceil_div(tuning::kThreadElements, bands.rows * bands.row_pixels * bands.channels);
  at::parallel_for(0, problem.geometry.outer * per_plane, grain, [&](int64_t begin, int64_t end) {
    Scatter<T, Winner> scatter(problem, bands);
    const Divider<int64_t> groups(bands.channel_groups);
    const Divider<int64_t> bands_in_plane(bands.per_plane);
    for (int64_t i = begin; i < end; ++i) {
      int64_t rest = i;
      const int64_t group = groups.peel(rest);
      const int64_t band = bands_in_plane.peel(rest);
      scatter.run(rest, band, group);
    }
  });
}

}  // namespace

void scatter(const Problem& problem) {
  for_floating_type(problem.dtype, [&]<class T>() {
    for_winner_type(problem.winner_format, [&]<class Winner>() { scatter_bands<T, Winner>(problem); });
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
