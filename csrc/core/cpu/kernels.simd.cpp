// One instruction set's kernels.
#include "core/base/element.h"
#include "core/cpu/entry_points.h"
#include "core/cpu/relayout/staging.h"
#include "core/cpu/scalar/scalar.h"
#include "core/cpu/separable/passes.h"
#include "core/cpu/unpool/anywhere.h"
#include "core/cpu/vec/vector.h"

namespace fastpool::cpu::CPU_CAPABILITY {
namespace {

// Such as an adaptive pool to the size that its input has.
bool is_copy(const Problem& problem) {
  const Divisor& divisor = problem.divisor;
  return problem.reduction != Reduction::kLp && problem.winner_format == Winners::kNone &&
         divisor.is_constant && divisor.constant == 1 &&
         !problem.geometry.any_axis([](const auto& axis) { return !axis.is_identity(); });
}

void copy(const Problem& problem) {
  View source(problem.source, static_cast<int64_t>(size_of(problem.dtype)));
  source.add({problem.geometry.source_count(problem.direction), 1});
  copy_all(source, problem.result, transpose_matrix);
}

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

const int64_t* unpool(const Unpooling& problem, Runtime& runtime) {
  return unpool_in_cells(problem, runtime) ? nullptr : unpool_anywhere(problem);
}

}  // namespace

void pool(const Problem& problem, Runtime& runtime) {
  if (const View* const view = problem.source_view) {
    Problem dense = problem;
    dense.source_view = nullptr;
    if (gains_from_partial_copies(dense, *view)) {
      return pool_partial_copies(dense, *view, transpose_matrix,
                                 [&](const Problem& part) { pool(part, runtime); });
    }
    void* const copy = runtime.allocate(view->size() * view->element_bytes());
    copy_all(*view, copy, transpose_matrix);
    dense.source = copy;
    return pool(dense, runtime);
  }
  if (is_copy(problem)) return copy(problem);
  if (gains_from_gathered_taps(problem)) return pool_gathered_taps(problem, pool_as_it_lies);
  if (gains_from_planes_as_channels(problem, sizeof(Vectorized<float>))) {
    return pool_planes_as_channels(problem, transpose_matrix, pool_as_it_lies);
  }
  if (gains_from_segments(problem, sizeof(Vectorized<float>))) {
    return pool_segments(problem, sizeof(Vectorized<float>), transpose_matrix, pool_as_it_lies);
  }
  pool_as_it_lies(problem);
}

const Kernels kKernels{
    .pool = pool, .gather = gather, .unpool = unpool, .copy = [](const View& view, void* to) {
      copy_all(view, to, transpose_matrix);
    }};

}  // namespace fastpool::cpu::CPU_CAPABILITY
