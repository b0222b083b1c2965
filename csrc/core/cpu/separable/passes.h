// A window is a box, so it can be pooled one axis at a time: a window of k by k then costs 2k steps
// and not k * k. The tensor is cut into tiles, whose partial results stay in cache between passes.
//
//   source tile --pass over the width--> scratch --pass over the height--> result tile
//
// This is the part of the planner that orders the passes. methods.h picks the method of each.
#pragma once

#include <cstdint>

#include "core/api.h"
#include "core/choices.h"
#include "core/cpu/runtime/bytes.h"
#include "core/cpu/runtime/plane_groups.h"
#include "core/cpu/separable/box.h"
#include "core/cpu/tuning.h"
#include "core/cpu/vec/shuffle_order.h"

namespace fastpool::cpu {

struct Pass {
  int axis = kWidth;
  // How it fills its vectors: across, permute for short rows, or for a width with few channels also
  // along, reduce, spread or turn. Each is a file in this folder.
  Choice method = Choice::kAcross;
  int64_t row = 1;                 // permute: the elements at each place along the axis
  int64_t fewest_turned_rows = 0;  // turn: fewer are quicker one by one
  int64_t most_turned_rows = 0;    // turn: at one time
  // Winners were found along an outer axis first, so their codes must settle ties.
  bool merges = false;
  bool slides = false;  // overlapping windows share their partial results
  // A sliding sum that must give the same bits wherever tiles or segments cut its axis.
  bool keeps_pivots = false;
  bool is_long = false;  // see cpu/separable/slide_long.h
  bool fans = false;     // see Run
  bool streams = false;  // see cpu/separable/stream.h
  // Narrow rows are folded several at a time. That reorders a sum, so it is decided here, and not
  // by how a tile's rows happen to lie.
  bool joins = false;
};

// The vectors that a job computes with.
struct VectorShape {
  int lanes = 1;
  int lane_bytes = 1;
  bool has_code = false;

  bool operator==(const VectorShape&) const = default;

  // Whether the processor is quick to permute such lanes by a table. AVX2 is for 32 bits alone.
  constexpr bool permute() const {
    return are_widest() ? lane_bytes > 1 : lane_bytes == 4 && lanes * lane_bytes > kBlockBytes;
  }
  constexpr bool are_widest() const { return lanes * lane_bytes == kMostVectorBytes; }

  constexpr int state_bytes() const { return lane_bytes * (has_code ? 2 : 1); }
  constexpr int block_lanes() const {
    return std::min(tuning::kBlockVectors * lanes, tuning::kMostBlockBytes / lane_bytes);
  }
};

struct PassPlan {
  VectorShape vectors;
  PerAxis<Pass> passes;
  int pass_count = 0;
  // Takes all the axes at once, and the passes serve only to make their tables.
  bool is_direct = false;
  bool is_in_place = false;  // `source` has the strides of a view
  // Rows that share a vector must touch, so tiles take even the columns that no window reads.
  bool reads_whole_rows = false;
  Box source, result;
  PlaneGroups planes;  // of the tiles
  // A tile reads `size` consecutive elements of every `stride`, which is what to prefetch.
  Dimension stream;
  Extent tile{};   // in results
  Extent tiles{};  // along each dimension
  int64_t tiles_per_thread = 1;
};

// The order of every sum follows from one plane and the vectors alone. `threads` and the number of
// planes only decide how channels and planes are shared out.
PassPlan plan_passes(const Problem& problem, VectorShape vectors, bool is_in_place, int threads);

// Whether codes in lanes can name the problem's winners, if it has any.
bool fits_passes(const Problem& problem, VectorShape vectors);

bool passes_follow_strides(const Problem& problem, VectorShape vectors);

std::string describe(const PassPlan& plan);

}  // namespace fastpool::cpu
