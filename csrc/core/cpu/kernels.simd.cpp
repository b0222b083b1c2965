// One instruction set's kernels: gets a plan for a problem, and runs it.
#include "core/base/element.h"
#include "core/cpu/entry_points.h"
#include "core/cpu/plan.h"
#include "core/cpu/relayout/staging.h"
#include "core/cpu/scalar/scalar.h"
#include "core/cpu/unpool/anywhere.h"
#include "core/cpu/vec/vector.h"

namespace fastpool::cpu::CPU_CAPABILITY {
namespace {

constexpr Processor kProcessor{sizeof(Vectorized<float>), FASTPOOL_HAS_SIMD != 0};

bool copy(const View& view, void* to, Runtime& /*runtime*/) {
  copy_all(view, to, transpose_matrix);
  return true;
}

void run_passes(const Problem& problem, const PassPlan& plan) {
  switch (problem.reduction) {
    case Reduction::kSum:
      return sum(problem, plan);
    case Reduction::kLp:
      return lp(problem, plan);
    case Reduction::kExtreme:
      if (problem.direction == Direction::kBackward) return route(problem, plan);
      return (problem.winner_format == Winners::kNone ? max_forward : argmax_forward)(problem,
                                                                                      plan);
  }
  throw_unsupported("this reduction");
}

void run(const Problem& problem, Stage stage, Runtime& runtime) {
  const Plan plan = make_plan(problem, kProcessor, stage);
  record_plan([&] { return describe(plan); });
  const auto run_part = [&](const Problem& part) { run(part, Stage::kRearranged, runtime); };
  switch (plan.algorithm) {
    case Choice::kCopy:
      return copy_all(first_taps(problem), problem.result, transpose_matrix);
    case Choice::kGatheredTaps:
      return pool_gathered_taps(problem, run_part);
    case Choice::kPlanesAsChannels:
      return pool_planes_as_channels(problem, transpose_matrix, run_part);
    case Choice::kSegments:
      return pool_segments(problem, plan.line_pass, run_part);
    case Choice::kStrips:
      return pool_in_strips(problem, plan.strip_window, plan.is_in_place);
    case Choice::kPasses:
      return run_passes(problem, plan.passes);
    case Choice::kScatter:
      return scatter(problem);
    case Choice::kScalar:
      return problem.direction == Direction::kForward ? scalar_argmax(problem)
                                                      : scalar_scatter(problem);
    default:
      throw_unsupported("this plan");
  }
}

// Only the indices can tell whether they lie in cells, so that is tried first.
const int64_t* unpool(const Unpooling& problem, Runtime& runtime) {
  const bool in_cells = !is_forced(Choice::kAnywhere) && unpool_in_cells(problem, runtime);
  record_plan([&] { return std::string(name_of(in_cells ? Choice::kCells : Choice::kAnywhere)); });
  return in_cells ? nullptr : unpool_anywhere(problem);
}

}  // namespace

void pool(const Problem& problem, Runtime& runtime) {
  problem.fusion != nullptr ? pool_fused(problem, runtime) : run(problem, Stage::kAsGiven, runtime);
}

const Kernels kKernels{.pool = pool, .gather = gather, .unpool = unpool, .copy = copy};

}  // namespace fastpool::cpu::CPU_CAPABILITY
