// The kernels of the primitives of a fusion, which core/fusion/fusion.h explains.
#pragma once

#include "ops/primitives.h"

namespace fastpool::ops::primitive {

FusedMax fused_max;
FusedMaxBackward fused_max_backward;

}  // namespace fastpool::ops::primitive
