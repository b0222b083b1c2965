// How large tiles are, if one fits in shared memory.
#pragma once

#include <optional>

#include "core/api.h"
#include "core/cuda/tuning.h"

namespace fastpool::cuda {

// `bands` of `rows` result rows, each with `columns` results of `channels` channels.
struct TileShape {
  int32_t bands, rows, columns, source_columns, channels;

  // An odd number of columns puts neighbouring rows in different banks.
  int32_t source_pitch() const { return (source_columns | 1) * channels; }
  int32_t result_pitch() const {
    return (ceil_div(columns, tuning::kRun) * tuning::kRun + 1) * channels;
  }
  int32_t states() const { return bands * rows * (source_pitch() + result_pitch()); }
};

std::optional<TileShape> find_tile_shape(const Geometry<int64_t>& geometry, Direction to,
                                         int64_t state_bytes);

}  // namespace fastpool::cuda
