// A max with a fusion (see fusion/fusion.h). The usual algorithms pool, and hand each part of their
// result to the elementwise steps here while it is still in cache.
#include "core/cpu/entry_points.h"
#include "core/cpu/fused/channel_walk.h"
#include "core/cpu/fused/sign_hooks.h"
#include "core/cpu/runtime/shares.h"
#include "core/fusion/steps.h"

namespace fastpool::cpu::CPU_CAPABILITY {
namespace {

template <class T, class... Row>
auto rows_of(const void* table, const Fusion& fusion, Row... row) {
  return std::array{static_cast<const Wide<T>*>(table) + row * fusion.channels...};
}

// Sums `terms` over a tensor of `size` elements, and finishes each channel.
template <class T, class Walk, class Terms>
void sum_channels(const Problem& problem, int64_t size, const Walk& walk, Terms terms) {
  const int64_t channels = problem.fusion->channels;
  const int64_t fewest = std::max(tuning::kThreadElements, tuning::kLongestLaneSum * channels);
  const int64_t parts = std::clamp<int64_t>(size / fewest, 1, tuning::kMostSummedParts);
  const int64_t each = ceil_div(size, parts * kMostVectorBytes) * kMostVectorBytes;
  std::vector<ChannelSums> sums(parts * channels);
  share_out(parts, 1, [&](Shares& shares) {
    shares.for_each_item([&](int64_t part) {
      walk.sum({part * each, std::min(each, size - part * each)}, terms, &sums[part * channels]);
    });
  });
  const ChannelFinisher<T> finish(problem);
  for (int64_t c = 0; c < channels; ++c) {
    for (int64_t part = 1; part < parts; ++part) sums[c].merge(sums[part * channels + c]);
    finish(c, sums[c]);
  }
}

template <class T>
void find_factors(const Problem& problem) {
  const Fusion& fusion = *problem.fusion;
  if (!fusion.uses_batch_stats) {
    const ChannelFinisher<T> finish(problem);
    for (int64_t c = 0; c < fusion.channels; ++c) finish(c, {});
    return;
  }
  const int64_t size = problem.geometry.source_count(Direction::kForward);
  const Pivots<T> of_input(problem.source, ChannelLayout(fusion, size));
  std::vector<Wide<T>> pivots(fusion.channels);
  for (int64_t c = 0; c < fusion.channels; ++c) pivots[c] = of_input[c];
  sum_channels<T>(problem, size, ChannelWalk<Wide<T>, 1>(fusion, size, {pivots.data()}),
                  [input = static_cast<const T*>(problem.source)](auto elements, auto pivot)
                      FASTPOOL_INLINE_LAMBDA {
                        const auto distance = elements.streamed(input) - pivot[0];
                        return Several<Vectorized<Wide<T>>, 2>{{distance, distance * distance}};
                      });
}

template <class T>
void find_norm_gradients(const Problem& problem) {
  using L = VectorLanes<Wide<T>>;
  const Fusion& fusion = *problem.fusion;
  const int64_t size = problem.geometry.source_count(Direction::kBackward);
  const ChannelWalk<Wide<T>, 3> walk(
      fusion, size, rows_of<T>(fusion.factors, fusion, kWinnerMean, kWinnerScale, kShift));
  const auto* const gradients = static_cast<const T*>(problem.source);
  const auto* const winners = static_cast<const T*>(problem.winning_inputs);
  const FusedSteps<L> steps(fusion);
  sum_channels<T>(problem, size, walk, [=](auto elements, auto factors) FASTPOOL_INLINE_LAMBDA {
    const ChannelNorm<L> norm{factors[0], factors[1], factors[2]};
    const auto centred = elements.streamed(winners) - norm.mean;
    const auto gradient = steps.passed(elements.streamed(gradients), norm.of(centred));
    return Several<typename L::Value, 2>{{gradient, gradient * centred}};
  });
}

// Pools as if there were no fusion, into `result`.
void pool_with(const CacheHooks& hooks, Problem problem, void* result, Runtime& runtime) {
  problem.result = result;
  problem.fusion = nullptr;
  problem.input = problem.winning_inputs = nullptr;
  problem.hooks = &hooks;
  pool(problem, runtime);
}

template <class T, class Winner>
class ActivationHooks final : public CacheHooks {
  using L = VectorLanes<Wide<T>>;

 public:
  explicit ActivationHooks(const Problem& problem)
      : problem_(problem), size_(problem.geometry.result_count(Direction::kForward)) {}

  void written(const void* first, int64_t count) const override {
    T* const result = static_cast<T*>(problem_.result);
    auto* const winners = static_cast<Winner*>(problem_.winners);
    const FusedSteps<L> steps(*problem_.fusion);
    for_each_vector_of<Wide<T>>({static_cast<const T*>(first) - result, count}, size_,
                                [=](int64_t /*i*/, auto elements) FASTPOOL_INLINE_LAMBDA {
                                  const auto largest = elements.of(result);
                                  elements.put(result, steps.activated(largest));
                                  if (winners == nullptr) return;
                                  // A ReLU passes every bit of a gradient or none, and a code of
                                  // all ones names no tap.
                                  const auto ones = L::code(-1);
                                  const auto stops =
                                      L::bits(steps.passed(L::value(ones), largest)) ^ ones;
                                  const auto codes = load_within<typename L::Bits>(
                                      winners, elements.size, elements.at, elements.count);
                                  elements.put(winners, codes | stops);
                                });
  }

 private:
  const Problem& problem_;
  int64_t size_;
};

template <class T>
class NormHooks final : public SignHooks<T> {
  using L = VectorLanes<Wide<T>>;

 public:
  NormHooks(const Problem& problem, const void* winning_inputs)
      : SignHooks<T>(problem),
        problem_(problem),
        fusion_(*problem.fusion),
        winning_inputs_(static_cast<const T*>(winning_inputs)),
        results_(fusion_, problem.geometry.result_count(Direction::kForward),
                 rows_of<T>(fusion_.factors, fusion_, kWinnerMean, kWinnerScale, kShift)) {}

  void written(const void* first, int64_t count) const override {
    const T* const winners = winning_inputs_;
    T* const result = static_cast<T*>(problem_.result);
    const FusedSteps<L> steps(fusion_);
    results_.map({static_cast<const T*>(first) - winners, count},
                 [=](auto elements, auto factors) FASTPOOL_INLINE_LAMBDA {
                   const ChannelNorm<L> norm{factors[0], factors[1], factors[2]};
                   prefetch<1>(reinterpret_cast<uintptr_t>(result + elements.at) +
                               tuning::kStreamAheadBytes);
                   elements.put(result, steps.activated(norm.of(elements.of(winners) - norm.mean)));
                 });
  }

 private:
  const Problem& problem_;
  const Fusion& fusion_;
  const T* winning_inputs_;
  ChannelWalk<Wide<T>, 3> results_;
};

template <class T>
class NormBackwardHooks final : public CacheHooks {
  using L = VectorLanes<Wide<T>>;

 public:
  explicit NormBackwardHooks(const Problem& problem)
      : problem_(problem),
        walk_(*problem.fusion, problem.geometry.result_count(Direction::kBackward),
              rows(*problem.fusion)) {}

  void written(const void* first, int64_t count) const override {
    const auto* const input = static_cast<const T*>(problem_.input);
    T* const result = static_cast<T*>(problem_.result);
    const FusedSteps<L> steps(*problem_.fusion);
    walk_.map({static_cast<const T*>(first) - result, count},
              [=](auto elements, auto factors) FASTPOOL_INLINE_LAMBDA {
                const ChannelNorm<L> norm{factors[0], factors[1], factors[2]};
                elements.put(result,
                             steps.input_gradient(elements.of(result), elements.streamed(input),
                                                  norm, factors[3], factors[4]));
              });
  }

 private:
  static std::array<const Wide<T>*, 5> rows(const Fusion& fusion) {
    const auto [mean, scale, shift] = rows_of<T>(fusion.factors, fusion, kMean, kScale, kShift);
    const auto [slope, offset] = rows_of<T>(fusion.batch_terms, fusion, kBatchSlope, kBatchOffset);
    return {mean, scale, shift, slope, offset};
  }

  const Problem& problem_;
  ChannelWalk<Wide<T>, 5> walk_;
};

template <class T>
void pool_fused_as(const Problem& problem, Runtime& runtime) {
  if (problem.direction == Direction::kBackward) {
    find_norm_gradients<T>(problem);
    return pool_with(NormBackwardHooks<T>(problem), problem, problem.result, runtime);
  }
  if (!problem.fusion->has_norm()) {
    if (problem.winner_format == Winners::kIndex32) {
      return pool_with(ActivationHooks<T, int32_t>(problem), problem, problem.result, runtime);
    }
    return pool_with(ActivationHooks<T, uint8_t>(problem), problem, problem.result, runtime);
  }
  find_factors<T>(problem);
  const bool keeps_winners = problem.winning_inputs != nullptr;
  void* const pooled = keeps_winners ? problem.winning_inputs : problem.result;
  const NormHooks<T> hooks(problem, pooled);
  pool_with(hooks, problem, pooled, runtime);
  if (!keeps_winners || !hooks.changes_source()) return;
  const LostWinners<T> lost(problem);
  share_out(problem.fusion->channels, 1, [&](Shares& shares) {
    shares.for_each_item([&](int64_t channel) { lost.restore(channel, 0, 1); });
  });
}

}  // namespace

void pool_fused(const Problem& problem, Runtime& runtime) {
  for_floating_type(problem.dtype, [&]<class T>() { pool_fused_as<T>(problem, runtime); });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
