// The backward of max and min for any windows. A thread owns a band of the input's gradient, so it
// can add each output's gradient at its winner, in cache and always in the same order.
#include <vector>

#include "core/cpu/entry_points.h"
#include "core/cpu/relayout/dense_source.h"
#include "core/cpu/runtime/shares.h"
#include "core/cpu/scatter/listed_sums.h"
#include "core/window/winners.h"

namespace fastpool::cpu::CPU_CAPABILITY {
namespace {

// Calls `visit(at, target)` for each winner that lies in the band.
template <class Winner, class Visit>
[[gnu::noinline]] void for_each_target(const BandWinners<Winner>& winners, const Visit visit) {
  winners.for_each_vector([&](int64_t at, int64_t /*column*/, Targets targets, int64_t count)
                              FASTPOOL_INLINE_LAMBDA {
                                const auto visit_lane = [&](int lane) FASTPOOL_INLINE_LAMBDA {
                                  if (targets[lane] != kNoTarget) [[likely]] {
                                    visit(at + lane, targets[lane]);
                                  }
                                };
                                if (count == kTargets) return unrolled<kTargets>(visit_lane);
                                for (int lane = 0; lane < count; ++lane) visit_lane(lane);
                              });
}

template <class T, class Winner>
class Scatter {
 public:
  Scatter(const Problem& problem, const ScatterBands& bands)
      : problem_(problem),
        geometry_(problem.geometry),
        bands_(bands),
        source_(problem),
        windows_(problem, bands) {
    if constexpr (std::is_same_v<Winner, uint8_t>) distances_ = OffsetDistances(geometry_);
    if (bands.sums_in_float) sums_.resize(bands.elements() + kLanesOf<float>);
  }

  void run(Span<int64_t> planes, int64_t band, int64_t group) {
    windows_.find(planes, band);
    const int64_t inner = geometry_.inner;
    const Span<int64_t> channels{group * bands_.channels,
                                 std::min(bands_.channels, inner - group * bands_.channels)};
    const int64_t runs = channels.count == inner ? 1 : windows_.pixels.count;
    const int64_t run = planes.count * windows_.pixels.count * channels.count / runs;
    T* const result = static_cast<T*>(problem_.result) + channels.first +
                      (planes.first * geometry_.input_plane() + windows_.pixels.first) * inner;
    const bool converts = bands_.sums_in_float && !bands_.is_sparse;
    for (int64_t i = 0; !converts && i < runs; ++i) {
      std::memset(static_cast<void*>(result + i * inner), 0, run * sizeof(T));
    }
    if (windows_.windows.count > 0) send_gradients(planes, channels, result);
    for (int64_t i = 0; i < runs; ++i) {
      if (converts) take_sums(sums_.data() + i * bands_.pixel_pitch, result + i * inner, run);
      report_written(problem_, result + i * inner, run);
    }
  }

 private:
  void send_gradients(Span<int64_t> planes, Span<int64_t> channels, T* result) {
    const int64_t inner = geometry_.inner;
    const Box all = Box::dense({geometry_.outer, 1, 1, geometry_.output_plane(), inner});
    const Box box = all.part({planes.first, 0, 0, windows_.windows.first, channels.first},
                             {planes.count, 1, 1, windows_.windows.count, channels.count});
    const auto* const gradients = reinterpret_cast<const T*>(source_.holding_box(box));
    const bool is_whole = channels.count == inner;
    const BandWinners<Winner> winners{
        .windows = windows_,
        .winners = static_cast<const Winner*>(problem_.winners) + box.at,
        .size = volume(all.size) - box.at,
        .row_length = is_whole ? windows_.row_length : channels.count,
        .row_pitch = is_whole ? windows_.row_length : inner,
        .pixel_pitch = static_cast<BandPlace>(bands_.pixel_pitch),
        .distances = distances_};
    if (!bands_.adds) {
      for_each_target(winners, [=](int64_t at, size_t to) { result[to] = gradients[at]; });
    } else if constexpr (std::is_same_v<T, double>) {
      for_each_target(winners, [=](int64_t at, size_t to) { result[to] += gradients[at]; });
    } else if constexpr (std::is_same_v<T, float>) {
      listed_.add(winners, gradients, box.end() - box.at, result);
    } else {
      float* const sums = sums_.data();
      listed_.add(winners, gradients, box.end() - box.at, sums);
      if (!bands_.is_sparse) return;
      // A sum that was taken leaves a zero, which the result has already.
      for_each_target(winners, [=](int64_t /*at*/, size_t to) {
        if (sums[to] != 0) result[to] = std::exchange(sums[to], 0);
      });
    }
  }

  static void take_sums(float* sums, T* result, int64_t count) {
    if constexpr (kIsHalf<T>) {
      constexpr int64_t kCount = kLanesOf<float>;
      const auto take = [&](int64_t at, int64_t left) FASTPOOL_INLINE_LAMBDA {
        store_as(result + at, load_as<float>(sums + at), left >= kCount, left);
        VectorLanes<float>::zero().store(sums + at);
      };
      int64_t at = 0;
#pragma GCC unroll 2
      for (; at + kCount <= count; at += kCount) take(at, kCount);
      if (at < count) take(at, count - at);
    }
  }

  const Problem& problem_;
  const Geometry<int64_t>& geometry_;
  const ScatterBands& bands_;
  DenseSource source_;
  OffsetDistances distances_;
  BandWindows windows_;
  ListedSums listed_;
  std::vector<float> sums_;  // all zero between bands
};

template <class T, class Winner>
void scatter_bands(const Problem& problem) {
  const ScatterBands bands(problem);
  const int64_t per_plane = bands.per_plane * bands.channel_groups;
  const int64_t grain = ceil_div(tuning::kThreadElements, bands.elements());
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
