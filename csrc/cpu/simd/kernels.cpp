// One instruction set's kernels.
#include "cpu/kernels.h"

#include "cpu/plan.h"
#include "cpu/scalar.h"
#include "cpu/simd/entry_points.h"

namespace fastpool::cpu::CPU_CAPABILITY {
namespace {

void pool(const Problem& problem, Device& /*device*/) {
  if (problem.reduction == Reduction::kSum) return sum(problem);
  if (problem.reduction == Reduction::kLp) return lp(problem);
  if (problem.direction == Direction::kBackward) {
    return routes_in_passes(problem) ? route(problem) : scatter(problem);
  }
  if (problem.winner_format == Winners::kNone) return max_forward(problem);
  finds_winners_in_passes(problem) ? argmax_forward(problem) : scalar_argmax(problem);
}

}  // namespace

const Kernels kKernels{.pool = pool, .gather = gather, .unpool = unpool, .alignment = 1};

}  // namespace fastpool::cpu::CPU_CAPABILITY
