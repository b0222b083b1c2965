// Launches the kernel that a plan names, for one job.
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
#include "core/cuda/plan.h"

namespace fastpool::cuda {

template <class T, Direction kDirection>
struct JobDefaults {
  static constexpr Direction kTo = kDirection;
  static constexpr int kPack = kPackElements<T>;
  using Planes = Apart<std::max(kPack, tuning::kFewestPackPlanes)>;
  template <int kStride>
  using StripPlanes = Apart<tuning::strip_planes(sizeof(T), kStride, kTo == Direction::kForward)>;
  // Strips are most of the build time, so they are for the types that networks run in.
  static constexpr bool kHasStrips = std::is_same_v<Wide<T>, float>;
  static constexpr int kFewestStripStride = 1;
  // Whether its codecs need each element's channel, which packs of a row do not know.
  static constexpr bool kNeedsChannel = false;
  // Whether it has tiles, stencils and reductions with deep batches.
  static constexpr bool kUnrollsLoads = true;
};

// What a kernel reads from and writes to.
template <class Job, class Access, class Index = int32_t>
struct Ends {
  explicit Ends(const Problem& problem)
      : geometry(grid_of(problem)), source(problem), sink(problem) {
    geometry.outer = Access::outer_left(problem);
  }

  Grid<int64_t> geometry;
  typename Job::template Source<Access, Index> source;
  typename Job::template Sink<Access, Index> sink;
};

template <class Job>
constexpr Abilities abilities_of() {
  using State = typename Job::template Sink<Single, int32_t>::State;
  return {Job::kPack,      Job::Planes::kElements,  sizeof(State),       State::kRounds,
          Job::kHasStrips, Job::kFewestStripStride, !Job::kNeedsChannel, Job::kUnrollsLoads};
}

template <class Job>
void run_strips(const Problem& problem, const Plan& plan, Runtime& runtime) {
  const auto run = [&]<int kStride, class Access>() {
    const Ends<Job, Access> on(problem);
    launch_strips<Job::kTo, kStride>(on.geometry, on.source, on.sink, runtime);
  };
  const auto run_at = [&]<int kStride>() {
    plan.packs == Packs::kChannels
        ? run.template operator()<kStride, Adjacent<Job::kPack>>()
        : run.template operator()<kStride, typename Job::template StripPlanes<kStride>>();
  };
  problem.geometry.axes[kWidth].stride == 1 ? run_at.template operator()<Job::kFewestStripStride>()
                                            : run_at.template operator()<2>();
}

template <class Job, class Index, class Source, class Sink>
void run_on_any_windows(const Grid<int64_t>& geometry, const Plan& plan, const Source& source,
                        const Sink& sink, Runtime& runtime) {
  constexpr Direction kTo = Job::kTo;
  if constexpr (Job::kUnrollsLoads && Source::State::kElements > 1) {
    if (plan.algorithm == Choice::kStencil) {
      return launch_stencil<kTo>(geometry, plan.stencil_planes, source, sink, runtime);
    }
  }
  if constexpr (kTo == Direction::kForward) {
    if (plan.algorithm == Choice::kReduce) {
      return launch_reduce<Index, Job::kUnrollsLoads>(geometry, plan.workers, source, sink,
                                                      runtime);
    }
  }
  if (plan.algorithm != Choice::kGeneral) throw_unsupported("this plan");
  launch_general<kTo, Index>(geometry, source, sink, runtime);
}

template <class Job>
void run_with_row_packs(const Problem& problem, const Plan& plan, Runtime& runtime) {
  using Row = Adjacent<Job::kPack>;
  const Ends<Job, Single> on(problem);
  if constexpr (Job::kTo == Direction::kForward) {
    using RowPacks = typename Job::template RowSource<Row>;
    const FoldedSource<RowPacks, typename decltype(on.sink)::State> folded{RowPacks(problem)};
    const auto packed = in_packs(on.geometry, Job::kPack);
    if (!packed) throw_unsupported("these windows in packs of a row");
    run_on_any_windows<Job, int32_t>(*packed, plan, folded, on.sink, runtime);
  } else {
    const Ends<Job, Row> packs(problem);
    launch_spread(on.geometry, on.source, packs.sink, runtime);
  }
}

template <class Job>
void run_plan(const Problem& problem, const Plan& plan, Runtime& runtime) {
  const auto run_with = [&]<class Access, class Index = int32_t>() {
    const Ends<Job, Access, Index> on(problem);
    run_on_any_windows<Job, Index>(on.geometry, plan, on.source, on.sink, runtime);
  };
  if (plan.width == IndexWidth::kWide) return run_with.template operator()<Single, int64_t>();
  if constexpr (Job::kHasStrips) {
    if (plan.algorithm == Choice::kStrips) return run_strips<Job>(problem, plan, runtime);
  }
  if constexpr (Job::kUnrollsLoads) {
    if (plan.algorithm == Choice::kTiles) {
      const Ends<Job, Single> on(problem);
      return launch_tiles<Job::kTo>(on.geometry, plan.tile, on.source, on.sink, runtime);
    }
  }
  if constexpr (Job::kPack > 1) {
    if (plan.packs == Packs::kChannels) return run_with.template operator()<Adjacent<Job::kPack>>();
  }
  if constexpr (Job::kPack > 1 && !Job::kNeedsChannel) {
    if (plan.packs == Packs::kRow) return run_with_row_packs<Job>(problem, plan, runtime);
  }
  if (plan.packs == Packs::kNone) return run_with.template operator()<Single>();
  if (plan.packs == Packs::kPlanes) return run_with.template operator()<typename Job::Planes>();
  throw_unsupported("these packs");
}

inline Plan recorded_plan(const Problem& problem, IndexWidth width, const Abilities& job) {
  const Plan plan = make_plan(problem, width, job);
  record_plan([&] { return describe(plan); });
  return plan;
}

template <class Job>
void run_job(const Problem& problem, IndexWidth width, Runtime& runtime) {
  run_plan<Job>(problem, recorded_plan(problem, width, abilities_of<Job>()), runtime);
}

}  // namespace fastpool::cuda
