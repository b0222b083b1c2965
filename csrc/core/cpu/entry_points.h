// What each instruction set's build of the kernels provides.
#pragma once

#include "core/cpu/relayout/copy.h"
#include "core/cpu/separable/passes.h"

namespace fastpool::cpu::CPU_CAPABILITY {

extern const Kernels kKernels;

void pool(const Problem& problem, Runtime& runtime);

void pool_fused(const Problem& problem, Runtime& runtime);

// The jobs: each runs the passes of a plan with one reducer.
void max_forward(const Problem& problem, const PassPlan& plan);
void argmax_forward(const Problem& problem, const PassPlan& plan);
void route(const Problem& problem, const PassPlan& plan);
void sum(const Problem& problem, const PassPlan& plan);
void lp(const Problem& problem, const PassPlan& plan);

void pool_in_strips(const Problem& problem, size_t window, bool is_in_place);
void scatter(const Problem& problem);
// Returns false, and leaves the result unfinished, if an index is not in its own cell.
bool unpool_in_cells(const Unpooling& problem, Runtime& runtime);
void transpose_matrix(const Transposition& matrix);

}  // namespace fastpool::cpu::CPU_CAPABILITY
