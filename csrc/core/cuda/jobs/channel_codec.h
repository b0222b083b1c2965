// The base of the codecs of a fusion, which need numbers of each element's channel.
#pragma once

#include "core/cuda/jobs/job.h"
#include "core/cuda/jobs/tensor_io.h"
#include "core/fusion/steps.h"

namespace fastpool::cuda {

template <class T, class Access, class Index>
class ChannelCodec : public PlainCodec {
 public:
  static constexpr bool kNeedsChannel = true;

  explicit ChannelCodec(const Problem& problem)
      : PlainCodec(problem),
        steps_(*problem.fusion),
        factors_(static_cast<const Scalar*>(problem.fusion->factors)),
        channels_last_(problem.fusion->channels_last) {
    if (!has_norm()) return;
    const int64_t channels = problem.fusion->channels;
    const int64_t planes = problem.fusion->planes_per_channel;
    channels_ = Divider(static_cast<Index>(channels));
    planes_per_channel_ = Divider(static_cast<Index>(planes));
    for (int i = 0; i < kElements; ++i) {
      const int64_t plane = problem.first_plane + Access::first_plane(problem, i);
      first_planes_[i] = static_cast<Index>(plane % (planes * channels));
    }
  }

 protected:
  static constexpr int kElements = Access::kElements;
  using Scalar = Wide<T>;
  using L = ScalarLanes<Scalar, int>;
  using Numbers = Pack<Scalar, kElements>;

  FASTPOOL_INLINE bool has_norm() const { return factors_ != nullptr; }

  FASTPOOL_INLINE Numbers factor(Factor row, Index plane, Index channel) const {
    return numbers(factors_, row, plane, channel);
  }

  // One row of a table, for each element of the pack at this plane and inner index.
  FASTPOOL_INLINE Numbers numbers(const Scalar* table, int row, Index plane, Index channel) const {
    const Scalar* const of_row = table + int64_t{row} * channels_.divisor();
    if constexpr (Access::kChannels > 1) {
      return same_bits<Numbers>(load_if<sizeof(Numbers)>(true, of_row + channel));
    } else {
      Numbers numbers;
      FASTPOOL_UNROLL
      for (int i = 0; i < kElements; ++i) {
        Index line = planes_per_channel_.floor(first_planes_[i] + plane);
        numbers.items[i] = of_row[channels_last_ ? channel : channels_.peel(line)];
      }
      return numbers;
    }
  }

  FusedSteps<L> steps_;

 private:
  const Scalar* factors_;
  bool channels_last_;
  Divider<Index> channels_, planes_per_channel_;
  Index first_planes_[kElements]{};
};

// It has the kernels that a max after a convolution needs, and saves the build time of the rest.
template <class T, Direction kTo>
struct FusedJobDefaults : JobDefaults<T, kTo> {
  static constexpr bool kNeedsChannel = true;
  static constexpr bool kUnrollsLoads = false;
  static constexpr int kFewestStripStride = 2;
};

}  // namespace fastpool::cuda
