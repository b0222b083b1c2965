// The kernels that follow one index for each element, and so gain nothing from vectors.
#pragma once

#include "core/api.h"

namespace fastpool::cpu {

// For winners that a lane cannot record.
void scalar_argmax(Problem problem);

// For planes whose bands are too large for the lanes of a scatter.
void scalar_scatter(const Problem& problem);

void gather(const Problem& problem, Runtime& runtime);

}  // namespace fastpool::cpu
