// The CPU's planner. It picks the algorithm for a problem; kernels.simd.cpp then runs it.
#pragma once

#include "core/choices.h"
#include "core/cpu/separable/passes.h"

namespace fastpool::cpu {

// What the planner knows of the build of the kernels that it plans for.
struct Processor {
  int vector_bytes;
  bool has_strips;
};

// Some algorithms only rearrange a problem into parts, each of which gets a plan of its own.
enum class Stage : uint8_t { kAsGiven, kRearranged };

struct Plan {
  Choice algorithm = Choice::kPasses;
  // Strips and passes follow the strides of a view themselves. Otherwise see dense_source.h.
  bool is_in_place = false;
  Pass line_pass;           // segments
  size_t strip_window = 0;  // strips: which of kStripWindows
  PassPlan passes;          // passes
};

Plan make_plan(const Problem& problem, Processor processor, Stage stage);

std::string describe(const Plan& plan);

}  // namespace fastpool::cpu
