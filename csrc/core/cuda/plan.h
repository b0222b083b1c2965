// The CUDA planner. It picks the algorithm for a problem, and the packs that its threads work on;
// jobs/job.h then launches it.
#pragma once

#include "core/choices.h"
#include "core/cuda/algorithms/reduce.h"
#include "core/cuda/algorithms/tile_shape.h"
#include "core/cuda/kernels.h"

namespace fastpool::cuda {

// What one thread takes at once: one element, the same place in several planes, neighbouring
// channels, or neighbouring taps of a row.
enum class Packs : uint8_t { kNone, kPlanes, kChannels, kRow };

// What the planner knows of the job that it plans for.
struct Abilities {
  int pack;        // elements in a pack of channels or of a row
  int plane_pack;  // and in one of planes
  int state_bytes;
  bool rounds;  // the order of its taps shows in its bits
  bool has_strips;
  int fewest_strip_stride;
  bool has_row_packs;
  bool unrolls_loads;  // has tiles, stencils, and reductions with deep batches
};

struct Plan {
  Choice algorithm = Choice::kGeneral;
  Packs packs = Packs::kNone;
  IndexWidth width = IndexWidth::kNarrow;
  TileShape tile{};
  int64_t stencil_planes = 0;
  Workers workers;
};

Plan make_plan(const Problem& problem, IndexWidth width, const Abilities& job);

// Whether some plan would load the source in packs of channels or of a row.
bool may_load_packs(const Problem& problem, int pack);

std::string describe(const Plan& plan);

}  // namespace fastpool::cuda
