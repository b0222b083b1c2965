// What the jobs of sums, averages and Lp norms share.
#pragma once

#include "core/cuda/jobs/counts.h"
#include "core/cuda/jobs/job.h"
#include "core/reducers/sum.h"

namespace fastpool::cuda {

template <class T, class Access, class Index>
using SumState = States<Sum<ScalarLanes<Wide<T>, Index>>, Access::kElements>;

template <class T, Direction kTo, class Decoder, class Encoder>
struct SumJob : JobDefaults<T, kTo> {
  template <class Access, class Index>
  using Source = TensorSource<T, SumState<T, Access, Index>, Access, Decoder>;
  template <class Access, class Index>
  using Sink = TensorSink<T, SumState<T, Access, Index>, Access, Encoder>;
  template <class Access>
  using RowSource = Source<Access, int32_t>;
};

}  // namespace fastpool::cuda
