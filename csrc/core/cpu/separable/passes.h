// The planner: pooling is one pass for each axis, over tiles small enough to stay in cache.
#pragma once

#include <cstdint>

#include "core/api.h"
#include "core/cpu/separable/box.h"
#include "core/cpu/tuning.h"

namespace fastpool::cpu {

// How a pass fills its vectors. All but the first are for a width with few channels or none.
enum class Method : uint8_t {
  kAcross,  // with the elements at one place on the axis: channels, or the columns of a row
  kAlong,   // with neighbouring results, from shifted loads
  kReduce,  // with the taps of one long window
  kSpread,  // with copies of a result that many neighbours share
  kTurn,    // with one element from each of several rows, transposed
};

struct Pass {
  int axis = kWidth;
  Method method = Method::kAcross;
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

  constexpr int block_lanes() const {
    return std::min(tuning::kBlockVectors * lanes, tuning::kMostBlockBytes / lane_bytes);
  }
};

struct Plan {
  PerAxis<Pass> passes;
  int pass_count = 0;
  // Takes all the axes at once, and the passes serve only to make their tables.
  bool is_direct = false;
  Box source, result;
  Extent tile{};   // in results
  Extent tiles{};  // along each dimension
  int64_t tiles_per_thread = 1;
};

// The order of every sum follows from one plane and the vectors alone. `threads` and the number of
// planes only decide how channels and planes are shared out.
Plan make_plan(const Problem& problem, VectorShape vectors, int threads);

// Those that most jobs for this problem compute with.
VectorShape usual_vectors(const Problem& problem, int vector_bytes);

Pass width_pass(const Problem& problem, VectorShape vectors);

// Whether a max backward goes through passes, and not through a scatter.
bool routes_in_passes(const Problem& problem, int vector_bytes);

// Whether vectors can record these winners: a code must fit a lane, and always name a tap.
bool finds_winners_in_passes(const Problem& problem);

}  // namespace fastpool::cpu
