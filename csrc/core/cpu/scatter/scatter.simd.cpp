// The backward of max and min for any windows. A thread owns a band of the input's gradient, so it
// can add each output's gradient at its winner, in cache and always in the same order.
#include <vector>

#include "core/cpu/entry_points.h"
#include "core/cpu/relayout/dense_source.h"
#include "core/cpu/runtime/shares.h"
#include "core/cpu/scatter/bands.h"
#include "core/cpu/scatter/distances.h"
#include "core/cpu/vec/memory.h"
#include "core/window/winners.h"

namespace fastpool::cpu::CPU_CAPABILITY {
namespace {

template <class T, class Winner>
class Scatter {
  static constexpr bool kOffsets = std::is_same_v<Winner, uint8_t>;

 public:
  Scatter(const Problem& problem, const ScatterBands& bands)
      : problem_(problem),
        geometry_(problem.geometry),
        bands_(bands),
        adds_(geometry_.any_axis([](const auto& axis) { return axis.overlaps(); })),
        sparse_(geometry_.output_plane() * tuning::kSparseWinners <= geometry_.input_plane()),
        source_(problem) {
    if (kOffsets) distances_ = offset_distances(geometry_);
    const int64_t elements = bands.planes * bands.rows * bands.row_pixels * bands.channels;
    if (sums_in_float()) sums_.resize(elements + kLanesOf<float>);
  }

  void run(Span<int64_t> planes, int64_t band, int64_t group) {
    if (std::exchange(band_, band) != band || has_own_windows()) {
      windows_.find(geometry_, bands_, planes.first, band, kOffsets);
    }
    const int64_t inner = geometry_.inner;
    const Span<int64_t> channels{group * bands_.channels,
                                 std::min(bands_.channels, inner - group * bands_.channels)};
    const int64_t runs = channels.count == inner ? 1 : windows_.pixels.count;
    const int64_t run = planes.count * windows_.pixels.count * channels.count / runs;
    T* const result = static_cast<T*>(problem_.result) + channels.first +
                      (planes.first * geometry_.input_plane() + windows_.pixels.first) * inner;
    for (int64_t i = 0; (!sums_in_float() || sparse_) && i < runs; ++i) {
      std::memset(static_cast<void*>(result + i * inner), 0, run * sizeof(T));
    }
    const T* const gradients = gradients_of(planes, channels);
    const auto visit = [&](auto add) {
      inner == 1 ? for_each_winner<true>(gradients, planes, channels, add)
                 : for_each_winner<false>(gradients, planes, channels, add);
    };
    if (!adds_) {
      visit([=](T gradient, Place at, Place /*sum*/) { result[at] = gradient; });
    } else if constexpr (!kIsHalf<T>) {
      visit([=](T gradient, Place at, Place /*sum*/) { result[at] += gradient; });
    } else if (float* const sums = sums_.data(); sparse_) {
      visit([=](T gradient, Place at, Place sum) { result[at] = sums[sum] += gradient; });
      visit([=](T /*gradient*/, Place /*at*/, Place sum) { sums[sum] = 0; });
    } else {
      visit([=](T gradient, Place /*at*/, Place sum) { sums[sum] += gradient; });
      for (int64_t i = 0; i < runs; ++i) {
        for_each_vector<kLanesOf<float>>(run, [&](int64_t at) FASTPOOL_INLINE_LAMBDA {
          store_as(result + i * inner + at, load_as<float>(sums + i * run + at),
                   run >= kLanesOf<float>, run);
        });
      }
      std::fill_n(sums, runs * run, 0.0F);
    }
    for (int64_t i = 0; i < runs; ++i) report_written(problem_, result + i * inner, run);
  }

 private:
  bool sums_in_float() const { return kIsHalf<T> && adds_; }

  bool has_own_windows() const {
    return geometry_.samples != nullptr && (kOffsets || bands_.per_plane > 1);
  }

  const T* gradients_of(Span<int64_t> planes, Span<int64_t> channels) {
    const int64_t windows = std::ssize(windows_.row_starts) * std::ssize(windows_.column_starts);
    if (windows == 0) return nullptr;
    const Box all = Box::dense({geometry_.outer, 1, 1, geometry_.output_plane(), geometry_.inner});
    return reinterpret_cast<const T*>(
        source_.holding_box(all.part({planes.first, 0, 0, windows_.first, channels.first},
                                     {planes.count, 1, 1, windows, channels.count})));
  }

  // Calls `visit(gradient, at, sum)` for each winner in the band, with its places in the result and
  // among the sums.
  template <bool kPlanar, class Visit>
  [[gnu::noinline]] void for_each_winner(const T* first_gradient, Span<int64_t> planes,
                                         Span<int64_t> channels, const Visit visit) {
    const int64_t inner = kPlanar ? 1 : geometry_.inner;
    const int64_t count = kPlanar ? 1 : channels.count;
    const int64_t windows = geometry_.output_plane();
    const int64_t columns = std::ssize(windows_.column_starts);
    const Place* const distances = distances_.data();
    const size_t taps = distances_.size();
    const auto pixels = static_cast<Place>(windows_.pixels.count);
    for (int64_t plane = 0; plane < planes.count; ++plane) {
      if (planes.count > 1 && has_own_windows()) {
        windows_.find(geometry_, bands_, planes.first + plane, band_, kOffsets);
      }
      const int64_t at =
          ((planes.first + plane) * windows + windows_.first) * inner + channels.first;
      const T* gradients = first_gradient + plane * windows * inner;
      const Winner* winners = static_cast<const Winner*>(problem_.winners) + at;
      const Place* const starts = windows_.column_starts.data();
      for (const Place row_start : windows_.row_starts) {
        const auto add = [&](int64_t column) FASTPOOL_INLINE_LAMBDA {
          const Place start = row_start + (kOffsets ? starts[column] : 0);
          for (int64_t c = 0, from = column * inner; c < count; ++c, ++from) {
            auto pixel = static_cast<Place>(winners[from]);
            if (kOffsets && pixel >= taps) continue;
            pixel = start + (kOffsets ? distances[pixel] : pixel);
            if (pixel >= pixels) continue;
            pixel += plane * pixels;
            visit(gradients[from], pixel * inner + c, pixel * count + c);
          }
        };
        // Neighbouring windows often share their winner, and each sum would wait for the last.
        constexpr int kParts = kPlanar ? tuning::kScatteredParts : 1;
        const int64_t part = columns / kParts;
        for (int64_t column = 0; column < part; ++column) {
          unrolled<kParts>([&](int p) FASTPOOL_INLINE_LAMBDA { add(column + p * part); });
        }
        for (int64_t column = part * kParts; column < columns; ++column) add(column);
        gradients += columns * inner;
        winners += columns * inner;
      }
    }
  }

  const Problem& problem_;
  const Geometry<int64_t>& geometry_;
  const ScatterBands& bands_;
  bool adds_;    // whether an element may get two gradients
  bool sparse_;  // so few winners that visiting them twice beats converting every sum
  DenseSource source_;
  std::vector<Place> distances_;
  std::vector<float> sums_;  // all zero between bands
  int64_t band_ = -1;
  BandWindows windows_;
};

template <class T, class Winner>
void scatter_bands(const Problem& problem) {
  const ScatterBands bands(problem.geometry);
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
