// Unpooling follows one index for each element, so every instruction set shares it.
#pragma once

#include "window/problem.h"

namespace fastpool::cpu {

const int64_t* unpool(const Unpooling& problem, Device& device);

}  // namespace fastpool::cpu
