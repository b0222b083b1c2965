// What each instruction set's build of the kernels provides.
#pragma once

#include "core/cpu/relayout/copy.h"

namespace fastpool::cpu::CPU_CAPABILITY {

extern const Kernels kKernels;

void pool(const Problem& problem, Runtime& runtime);

// These return whether they could run it.
bool pool_in_strips(const Problem& problem);
bool unpool_in_cells(const Unpooling& problem, Runtime& runtime);

void max_forward(const Problem& problem);
void argmax_forward(const Problem& problem);
void route(const Problem& problem);
void scatter(const Problem& problem);
void sum(const Problem& problem);
void lp(const Problem& problem);
void transpose_matrix(const Transposition& matrix);

}  // namespace fastpool::cpu::CPU_CAPABILITY
