// One instruction set's kernels.
#include "cpu/kernels.h"

#include "cpu/plan.h"
#include "cpu/scalar.h"
#include "cpu/simd/entry_points.h"
#include "cpu/simd/vector.h"
#include "cpu/staging.h"
#include "cpu/unpool.h"

namespace fastpool::cpu::CPU_CAPABILITY {
namespace {

void pool_as_it_lies(const Problem& problem) {
  if (pool_in_strips(problem)) return;
  if (problem.reduction == Reduction::kSum) return sum(problem);
  if (problem.reduction == Reduction::kLp) return lp(problem);
  if (problem.direction == Direction::kBackward) {
    return routes_in_passes(problem, sizeof(Vectorized<float>)) ? route(problem) : scatter(problem);
  }
  if (problem.winner_format == Winners::kNone) return max_forward(problem);
  finds_winners_in_passes(problem) ? argmax_forward(problem) : scalar_argmax(problem);
}

void pool(const Problem& problem, Device& /*device*/) {
  if (gains_from_gathered_taps(problem)) return pool_gathered_taps(problem, pool_as_it_lies);
  if (gains_from_planes_as_channels(problem, sizeof(Vectorized<float>))) {
    return pool_planes_as_channels(problem, transpose_matrix, pool_as_it_lies);
  }
  if (gains_from_segments(problem, sizeof(Vectorized<float>))) {
    return pool_segments(problem, transpose_matrix, pool_as_it_lies);
  }
  pool_as_it_lies(problem);
}

}  // namespace

const Kernels kKernels{
    .pool = pool, .gather = gather, .unpool = unpool, .transpose = transpose_matrix};

}  // namespace fastpool::cpu::CPU_CAPABILITY
