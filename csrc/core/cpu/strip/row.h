// How strips cover one row: the same columns serve every band.
#pragma once

#include "core/base/small_vector.h"
#include "core/cpu/strip/strips.h"

namespace fastpool::cpu {

struct StripRow {
  SmallVector<Columns, 3> columns;
  // How many elements beyond a row its vectors may load, and store.
  int64_t overread = 0;
  int64_t overhang = 0;
};

StripRow plan_strip_row(const Problem& problem, int vector_bytes, StripWindow window,
                        int64_t pixel_pitch);

// What a window's count on axis `a` does to a sum: forward it divides, backward it multiplies.
float factor_of(const Problem& problem, int a, int64_t window);

}  // namespace fastpool::cpu
