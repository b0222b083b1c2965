// The planner: picks the width of a pack and the algorithm.
//
// A job is a class with `Source<kPack, Index>` and `Sink<kPack, Index>`, each made from a Problem,
// and the members of `JobDefaults`. Forward it also has `RowSource<kPack>`, whose halves are not
// paired.
#pragma once

#include "cuda/kernels.h"
#include "cuda/reduce.h"
#include "cuda/slide.h"
#include "cuda/spread.h"
#include "cuda/strip.h"

namespace fastpool::cuda {

template <class T, Direction kDirection>
struct JobDefaults {
  static constexpr Direction kTo = kDirection;
  static constexpr int kPack = kPackElements<T>;
  // Strips are most of the build time, so they are for the types that networks run in.
  static constexpr bool kHasStrips = std::is_same_v<Wide<T>, float>;
  static constexpr bool kHasPasses = true;
};

template <class Job, class Index, class Source, class Sink>
void reduce_or_general(const Geometry<int64_t>& geometry, const Source& source, const Sink& sink,
                       Device& device) {
  if constexpr (Job::kTo == Direction::kForward) {
    if (try_reduce<Index>(geometry, source, sink, device)) return;
  }
  general<Job::kTo, Index>(geometry, source, sink, device);
}

template <class Job, class Source, class Sink>
void run_narrow(const Geometry<int64_t>& geometry, const Source& source, const Sink& sink,
                Device& device) {
  if constexpr (Job::kHasStrips) {
    if (try_strip<Job::kTo>(geometry, source, sink, device)) return;
  }
  if constexpr (Job::kHasPasses) {
    if (try_passes<Job::kTo>(geometry, source, sink, device)) return;
  }
  reduce_or_general<Job, int32_t>(geometry, source, sink, device);
}

// Packs for channels-first, where they lie along the width.
template <class Job>
bool try_row_packs(const Problem& problem, Device& device) {
  using Sink = typename Job::template Sink<1, int32_t>;
  using Source = typename Job::template Source<1, int32_t>;
  if constexpr (Job::kTo == Direction::kForward) {
    const auto geometry = in_packs(problem.geometry, Job::kPack);
    if (!geometry || problem.geometry.any_axis([](const auto& axis) { return axis.overlaps(); })) {
      return false;
    }
    using Packs = typename Job::template RowSource<Job::kPack>;
    const FoldedSource<Packs, typename Sink::State> source{Packs(problem)};
    reduce_or_general<Job, int32_t>(*geometry, source, Sink(problem), device);
    return true;
  } else {
    using PackSink = typename Job::template Sink<Job::kPack, int32_t>;
    return try_spread(problem.geometry, Source(problem), PackSink(problem), device);
  }
}

template <class Job>
void run_job(const Problem& problem, IndexWidth width, Device& device) {
  const Geometry<int64_t>& geometry = problem.geometry;
  if (width == IndexWidth::kWide) {
    return reduce_or_general<Job, int64_t>(
        geometry, typename Job::template Source<1, int64_t>(problem),
        typename Job::template Sink<1, int64_t>(problem), device);
  }
  const auto run = [&]<int kPack>() {
    run_narrow<Job>(geometry, typename Job::template Source<kPack, int32_t>(problem),
                    typename Job::template Sink<kPack, int32_t>(problem), device);
  };
  if constexpr (Job::kPack > 1) {
    if (geometry.inner % Job::kPack == 0) return run.template operator()<Job::kPack>();
    if (try_row_packs<Job>(problem, device)) return;
  }
  run.template operator()<1>();
}

}  // namespace fastpool::cuda
