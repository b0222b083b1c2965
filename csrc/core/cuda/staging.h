// Copies of the tensors that no kernel can read where they lie.
#pragma once

#include "core/api.h"

namespace fastpool::cuda {

bool is_readable_in_place(const Problem& problem);

// Starts a dense copy of the source, and gives the problem that reads it.
Problem with_source_in(void* buffer, Problem problem, Runtime& runtime);

// Copies the other tensors that are read in packs, if they do not start where a pack can.
Problem with_aligned_companions(Problem problem, Runtime& runtime);

}  // namespace fastpool::cuda
