// What each instruction set's build of the kernels provides.
#pragma once

#include "core/api.h"

namespace fastpool::cpu::CPU_CAPABILITY {

void pool(const Problem& problem, Device& device);

// These return whether they could run it.
bool pool_in_strips(const Problem& problem);
bool unpool_in_cells(const Unpooling& problem, Device& device);

void max_forward(const Problem& problem);
void argmax_forward(const Problem& problem);
void route(const Problem& problem);
void scatter(const Problem& problem);
void sum(const Problem& problem);
void lp(const Problem& problem);
void transpose_matrix(const Transposition& matrix);

}  // namespace fastpool::cpu::CPU_CAPABILITY
