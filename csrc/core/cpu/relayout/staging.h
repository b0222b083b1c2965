// Ways to pool that rearrange a part of a tensor in cache, and give the kernels an easier problem.
#pragma once

#include <c10/util/FunctionRef.h>

#include "core/api.h"
#include "core/cpu/relayout/copy.h"
#include "core/cpu/separable/passes.h"

namespace fastpool::cpu {

using Pool = c10::function_ref<void(const Problem&)>;

// Of the input and the output together.
int64_t plane_bytes_of(const Problem& problem);

// Small planes with few channels leave lanes empty, so a group of them becomes the channels of one.
int64_t planes_in_group(const Problem& problem);
void pool_planes_as_channels(const Problem& problem, Transpose transpose, Pool pool);

// Each plane has its own fractional windows, which would need its own tables. So the taps of small
// planes are gathered, a row for each tap.
bool can_gather_taps(const Problem& problem);
double taps_of(const Geometry<int64_t>& geometry);
void pool_gathered_taps(const Problem& problem, Pool pool);

// A few long lines are too few to turn, so overlapping segments of each become planes. `pass` is
// the one that a whole line would get. The count is 0 or less if the problem cannot be cut.
int64_t count_segments(const Problem& problem, const Pass& pass);
void pool_segments(const Problem& problem, const Pass& pass, Pool pool);

}  // namespace fastpool::cpu
