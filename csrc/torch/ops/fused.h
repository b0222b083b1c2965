// The public ops that fuse a batch norm and an activation with the max pool after them.
#pragma once

#include "ops/pooling.h"

namespace fastpool::ops {

// For regular and adaptive windows.
Pooled fused_max_pool(const Call& call, Wanted wanted);

}  // namespace fastpool::ops
