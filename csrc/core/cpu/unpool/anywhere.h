// Unpooling for any indices. It follows them one at a time, so every instruction set shares it.
#pragma once

#include "core/api.h"

namespace fastpool::cpu {

const int64_t* unpool_anywhere(const Unpooling& problem);

}  // namespace fastpool::cpu
