// Ways to pool that rearrange a part of a tensor in cache, and give the kernels an easier problem.
#pragma once

#include <c10/util/FunctionRef.h>

#include "core/api.h"
#include "core/cpu/relayout/copy.h"

namespace fastpool::cpu {

using Pool = c10::function_ref<void(const Problem&)>;

// Small planes with few channels leave lanes empty, so a group of them becomes the channels of one.
bool gains_from_planes_as_channels(const Problem& problem, int vector_bytes);
void pool_planes_as_channels(const Problem& problem, Transpose transpose, Pool pool);

// Each plane has its own fractional windows, which would need its own tables. So the taps of small
// planes are gathered, a row for each tap.
bool gains_from_gathered_taps(const Problem& problem);
void pool_gathered_taps(const Problem& problem, Pool pool);

// A few long lines are too few to turn, so overlapping segments of each become planes.
bool gains_from_segments(const Problem& problem, int vector_bytes);
void pool_segments(const Problem& problem, int vector_bytes, Transpose transpose, Pool pool);

// A source that is not dense is copied a few planes at a time.
bool gains_from_partial_copies(const Problem& problem, const View& source);
void pool_partial_copies(const Problem& problem, const View& source, Transpose transpose,
                         Pool pool);

}  // namespace fastpool::cpu
