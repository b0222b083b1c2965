// The two sums over each channel that a fused norm needs, forward and backward. Groups of threads
// each sum a part of some channels, and a second launch merges the parts, all in a fixed order.
#include "core/cuda/device/access.h"
#include "core/cuda/device/launch.h"
#include "core/cuda/kernels.h"
#include "core/fusion/channels.h"
#include "core/fusion/steps.h"
#include "core/reducers/scalar_lanes.h"

namespace fastpool::cuda {
namespace {

template <class Scalar>
struct Terms {
  Scalar first, second;
};

// Each of these gives, for a channel, the function from its elements to their terms.
template <class T>
struct SquaresAboutPivot {
  static constexpr int kTensors = 1;
  const void* tensors[kTensors];
  Pivots<T> pivots;

  FASTPOOL_INLINE auto in(int64_t channel) const {
    return [pivot = pivots[channel]](const Wide<T>* elements) {
      const Wide<T> distance = elements[0] - pivot;
      return Terms<Wide<T>>{distance, distance * distance};
    };
  }
};

template <class T>
struct GradientsAtWinners {
  using L = ScalarLanes<Wide<T>, int>;
  static constexpr int kTensors = 2;
  const void* tensors[kTensors];
  const Wide<T>* factors;
  int64_t channels;
  FusedSteps<L> steps;

  FASTPOOL_INLINE auto in(int64_t channel) const {
    const auto factor = [&](Factor row) { return factors[row * channels + channel]; };
    const ChannelNorm<L> norm{factor(kWinnerMean), factor(kWinnerScale), factor(kShift)};
    return [norm, steps = steps](const Wide<T>* elements) {
      const Wide<T> centred = elements[1] - norm.mean;
      const Wide<T> gradient = steps.passed(elements[0], norm.of(centred));
      return Terms<Wide<T>>{gradient, gradient * centred};
    };
  }
};

// A pack has `kPack` elements, of `kChannels` channels: as many, or one.
template <class T, int kPack, int kChannels, class Source>
struct SumParts {
  using Index = int64_t;
  using Scalar = Wide<T>;

  struct alignas(kAccessBytes<sizeof(Terms<Scalar>) * kChannels>) State {
    Terms<Scalar> sums[kChannels];

    static FASTPOOL_INLINE State none() { return {}; }
    FASTPOOL_INLINE void add(int i, Terms<Scalar> terms) {
      sums[i] = {sums[i].first + terms.first, sums[i].second + terms.second};
    }
    FASTPOOL_INLINE void merge(const State& other) {
      FASTPOOL_UNROLL
      for (int i = 0; i < kChannels; ++i) add(i, other.sums[i]);
    }
  };

  Source source;
  ChannelLayout packs;  // with packs in the place of elements
  int64_t workers, parts;
  State* part_sums;

  FASTPOOL_INLINE State partial(Index group, Index worker) const {
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
      const Index pack = group % packs.channels;
      const decltype(source.in(0)) terms[]{source.in(pack * kChannels + kLane)...};
      return sum(terms, pack, group / packs.channels * workers + worker);
    }(std::make_integer_sequence<int, kChannels>{});
  }

  FASTPOOL_INLINE void finish(Index group, const State& state) const {
    store_whole(part_sums + group, state);
  }

 private:
  // The threads of a channel take its packs in turn.
  template <class TermsOf>
  FASTPOOL_INLINE State sum(const TermsOf* terms, Index pack, Index item) const {
    constexpr int kBatch = tuning::reduced_batch(Source::kTensors);
    using Packed = Loaded<T, kPack, kPack == 1 ? 1 : std::max<int>(4 / sizeof(T), 1)>;
    const Index step = workers * parts;
    const Index column_step = step % packs.period;
    const Index offset_step = packs.at(0, step);
    Index column = item % packs.period;
    Index at = packs.at(pack, item);
    State state = State::none();
    FASTPOOL_KEEP_LOOP
    for (; item < packs.per_channel; item += kBatch * step) {
      Packed loaded[kBatch][Source::kTensors];
      FASTPOOL_UNROLL
      for (int b = 0; b < kBatch; ++b) {
        const bool real = item + b * step < packs.per_channel;
        FASTPOOL_UNROLL
        for (int t = 0; t < Source::kTensors; ++t) {
          const T* const from = static_cast<const T*>(source.tensors[t]) + (real ? at : 0) * kPack;
          loaded[b][t] = same_bits<Packed>(load_if<sizeof(T) * kPack>(real, from));
        }
        column += column_step;
        const bool wraps = column >= packs.period;
        column -= wraps ? packs.period : 0;
        at += offset_step + (wraps ? (packs.channels - 1) * packs.period : 0);
      }
      FASTPOOL_UNROLL
      for (int b = 0; b < kBatch; ++b) {
        if (item + b * step >= packs.per_channel) break;
        FASTPOOL_UNROLL
        for (int i = 0; i < kPack; ++i) {
          const Scalar elements[]{loaded[b][0][i], loaded[b][Source::kTensors - 1][i]};
          state.add(i % kChannels, terms[i % kChannels](elements));
        }
      }
    }
    return state;
  }
};

template <class T>
struct MergeParts {
  using Index = int64_t;
  using State = ChannelSums;
  ChannelFinisher<T> finish;
  const Terms<Wide<T>>* part_sums;
  int64_t channels, parts, workers;

  FASTPOOL_INLINE State partial(Index channel, Index worker) const {
    State state;
    for (Index part = worker; part < parts; part += workers) {
      const Terms<Wide<T>> sums = part_sums[part * channels + channel];
      state.merge(State{sums.first, sums.second});
    }
    return state;
  }
};

int within_power_of_two(int64_t wanted, int64_t most) {
  return static_cast<int>(
      std::min<uint64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(wanted, 1)), most));
}

template <class T>
void finish_channels(const Problem& problem, const void* part_sums, int64_t parts,
                     Runtime& runtime) {
  const int64_t channels = problem.fusion->channels;
  const int workers = within_power_of_two(parts, tuning::kMostGroupThreads / tuning::kSideBySide);
  launch_groups(
      MergeParts<T>{ChannelFinisher<T>(problem), static_cast<const Terms<Wide<T>>*>(part_sums),
                    channels, parts, workers},
      channels, Grouping(tuning::kSideBySide, workers), runtime);
}

template <class T, class Source>
void sum_channels(const Problem& problem, const Source& source, Runtime& runtime) {
  const ChannelLayout layout(*problem.fusion, problem.geometry.source_count(problem.direction));
  const auto run = [&]<int kPack, int kChannels>() {
    using Kernel = SumParts<T, kPack, kChannels, Source>;
    ChannelLayout packs = layout;
    packs.channels /= kChannels;
    packs.period /= kPack / kChannels;
    packs.per_channel /= kPack / kChannels;
    const int side_by_side =
        packs.period >= kWarp
            ? 1
            : within_power_of_two(packs.channels, kPack > 1 ? tuning::kSideBySide : kWarp);
    const int64_t items =
        std::clamp<int64_t>(packs.per_channel * packs.channels / tuning::kResidentThreads,
                            tuning::kFewestWorkerTaps, tuning::kLongestRunningSum);
    const int64_t threads = ceil_div(packs.per_channel, items);
    const int workers = within_power_of_two(threads, tuning::kMostGroupThreads / side_by_side);
    const int64_t parts = ceil_div<int64_t>(threads, workers);
    auto* const part_sums = static_cast<typename Kernel::State*>(
        runtime.allocate(parts * packs.channels * sizeof(typename Kernel::State)));
    launch_groups(Kernel{source, packs, workers, parts, part_sums}, parts * packs.channels,
                  Grouping(side_by_side, workers), runtime);
    finish_channels<T>(problem, part_sums, parts, runtime);
  };
  constexpr int kPack = kPackElements<T>;
  if (layout.period % kPack == 0) return run.template operator()<kPack, 1>();
  if (layout.period == 1 && layout.channels % kPack == 0)
    return run.template operator()<kPack, kPack>();
  run.template operator()<1, 1>();
}

template <class T>
struct RestoreWinners {
  using Index = int64_t;
  static constexpr int64_t kThreads = tuning::kMostGroupThreads;
  LostWinners<T> lost;

  FASTPOOL_INLINE void operator()(Index thread) const {
    lost.restore(thread / kThreads, thread % kThreads, kThreads);
  }
};

}  // namespace

void find_channel_numbers(const Problem& problem, Runtime& runtime) {
  const Fusion& fusion = *problem.fusion;
  for_floating_type(problem.dtype, [&]<class T>() {
    if (problem.direction == Direction::kBackward) {
      using Source = GradientsAtWinners<T>;
      const Source source{{problem.source, problem.winning_inputs},
                          static_cast<const Wide<T>*>(fusion.factors),
                          fusion.channels,
                          FusedSteps<typename Source::L>(fusion)};
      sum_channels<T>(problem, source, runtime);
    } else if (fusion.uses_batch_stats) {
      const ChannelLayout layout(fusion, problem.geometry.source_count(Direction::kForward));
      sum_channels<T>(problem,
                      SquaresAboutPivot<T>{{problem.source}, Pivots<T>(problem.source, layout)},
                      runtime);
    } else {
      finish_channels<T>(problem, nullptr, 0, runtime);
    }
  });
}

void restore_lost_winners(const Problem& problem, Runtime& runtime) {
  for_floating_type(problem.dtype, [&]<class T>() {
    launch(RestoreWinners<T>{LostWinners<T>(problem)},
           problem.fusion->channels * RestoreWinners<T>::kThreads, runtime);
  });
}

}  // namespace fastpool::cuda
