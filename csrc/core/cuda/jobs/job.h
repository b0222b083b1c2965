// The planner: picks the algorithm, and the packs that it works on.
//
// A job is a class with `Source<Access, Index>` and `Sink<Access, Index>`, each made from a
// Problem, and the members of `JobDefaults`. Forward it also has `RowSource<Access>`, whose halves
// are not paired.
#pragma once

#include "core/cuda/algorithms/general.h"
#include "core/cuda/algorithms/reduce.h"
#include "core/cuda/algorithms/spread.h"
#include "core/cuda/algorithms/stencil.h"
#include "core/cuda/algorithms/strip.h"
#include "core/cuda/algorithms/tile.h"
#include "core/cuda/kernels.h"

namespace fastpool::cuda {

template <class T, Direction kDirection>
struct JobDefaults {
  static constexpr Direction kTo = kDirection;
  static constexpr int kPack = kPackElements<T>;
  template <int kStride>
  using StripPlanes = Apart<tuning::strip_planes(sizeof(T), kStride, kTo == Direction::kForward)>;
  // Strips are most of the build time, so they are for the types that networks run in.
  static constexpr bool kHasStrips = std::is_same_v<Wide<T>, float>;
  // Whether it has tiles, stencils and reductions with deep batches.
  static constexpr bool kUnrollsLoads = true;
};

// What a kernel reads from and writes to.
template <class Job, class Access, class Index = int32_t>
struct Ends {
  explicit Ends(const Problem& problem)
      : geometry(problem.geometry), source(problem), sink(problem) {
    geometry.outer = Access::outer_left(geometry.outer);
  }

  Geometry<int64_t> geometry;
  typename Job::template Source<Access, Index> source;
  typename Job::template Sink<Access, Index> sink;
};

template <class Job, int kStride>
bool try_strips_at(const Problem& problem, Runtime& runtime) {
  const auto run = [&]<class Access>() {
    const Ends<Job, Access> on(problem);
    return try_strip<Job::kTo, kStride>(on.geometry, on.source, on.sink, runtime);
  };
  if (has_channel_packs(problem, Job::kPack)) {
    return run.template operator()<Adjacent<Job::kPack>>();
  }
  return run.template operator()<typename Job::template StripPlanes<kStride>>();
}

template <class Job>
bool try_strips(const Problem& problem, Runtime& runtime) {
  const int64_t stride = problem.geometry.axes[kWidth].stride;
  return (stride == 1 && try_strips_at<Job, 1>(problem, runtime)) ||
         (stride == 2 && try_strips_at<Job, 2>(problem, runtime));
}

template <class Job, class Index, class Source, class Sink>
void run_on_any_windows(const Geometry<int64_t>& geometry, const Source& source, const Sink& sink,
                        Runtime& runtime) {
  constexpr Direction kTo = Job::kTo;
  if constexpr (Job::kUnrollsLoads && Source::State::kElements > 1) {
    if (try_stencil<kTo>(geometry, source, sink, runtime)) return;
  }
  if constexpr (kTo == Direction::kForward) {
    if (try_reduce<Index, Job::kUnrollsLoads>(geometry, source, sink, runtime)) return;
  }
  general<kTo, Index>(geometry, source, sink, runtime);
}

// Packs for channels-first, where they lie along the width.
template <class Job>
bool try_row_packs(const Problem& problem, Runtime& runtime) {
  using Row = Adjacent<Job::kPack>;
  const Ends<Job, Single> on(problem);
  if constexpr (Job::kTo == Direction::kForward) {
    const auto packed = in_packs(on.geometry, Job::kPack);
    if (!packed || !problem.divisor.is_constant) return false;
    using RowPacks = typename Job::template RowSource<Row>;
    const FoldedSource<RowPacks, typename decltype(on.sink)::State> folded{
        RowPacks(with_aligned_tensors(problem, runtime))};
    run_on_any_windows<Job, int32_t>(*packed, folded, on.sink, runtime);
    return true;
  } else {
    if (!can_spread(problem, Job::kPack)) return false;
    const Ends<Job, Row> packs(with_aligned_tensors(problem, runtime));
    spread(on.geometry, on.source, packs.sink, runtime);
    return true;
  }
}

template <class Job, class Access, class Index = int32_t>
void run_with(const Problem& problem, Runtime& runtime) {
  const Ends<Job, Access, Index> on(problem);
  run_on_any_windows<Job, Index>(on.geometry, on.source, on.sink, runtime);
}

template <class Job>
void run_job(const Problem& problem, IndexWidth width, Runtime& runtime) {
  if (width == IndexWidth::kWide) return run_with<Job, Single, int64_t>(problem, runtime);
  using Planes = Apart<std::max(Job::kPack, tuning::kFewestPackPlanes)>;
  const Geometry<int64_t>& geometry = problem.geometry;
  Packs packs = Packs::kNone;
  if (geometry.samples == nullptr && 2 * geometry.outer > Planes::kElements) packs = Packs::kPlanes;
  if (has_channel_packs(problem, Job::kPack)) packs = Packs::kChannels;
  if constexpr (Job::kHasStrips) {
    if (try_strips<Job>(problem, runtime)) return;
  }
  if constexpr (Job::kUnrollsLoads) {
    const Ends<Job, Single> on(problem);
    // Tiles add in an order of their own, so sums choose as if the planes were many.
    const bool as_planes = packs == Packs::kNone && problem.adds();
    if (gains_from_tiles(problem, as_planes ? Packs::kPlanes : packs) &&
        try_tiles<Job::kTo>(on.geometry, on.source, on.sink, runtime)) {
      return;
    }
  }
  if constexpr (Job::kPack > 1) {
    if (packs == Packs::kChannels) return run_with<Job, Adjacent<Job::kPack>>(problem, runtime);
    if (try_row_packs<Job>(problem, runtime)) return;
  }
  if (packs == Packs::kPlanes) return run_with<Job, Planes>(problem, runtime);
  run_with<Job, Single>(problem, runtime);
}

}  // namespace fastpool::cuda
