// The part of the planner that sizes tiles, so that their partial results stay in cache.
#pragma once

#include "core/cpu/separable/passes.h"

namespace fastpool::cpu {

// Completes a plan that has its passes. No tile may cross a run of `plane_run` planes.
void size_tiles(PassPlan& plan, const Problem& problem, int64_t plane_run, bool keeps_channels,
                int threads);

}  // namespace fastpool::cpu
