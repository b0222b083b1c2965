// Everything that a planner can choose, and the way in which it chooses. Tests and benchmarks can
// steer that and see the plans, so that no algorithm depends on some shape to be reached.
#pragma once

#include <c10/util/FunctionRef.h>

#include <initializer_list>
#include <string>

#include "core/inspection.h"

namespace fastpool {

// choices.cpp has their names, in this order. docs/design.md says what each is.
enum class Choice : uint8_t {
  kInPlace,
  kCopy,
  kGatheredTaps,
  kPlanesAsChannels,
  kSegments,
  kPasses,
  kDirect,
  kAcross,
  kAlong,
  kPermute,
  kTurn,
  kSlide,
  kScatter,
  kScalar,
  kStrips,
  kReduce,
  kSpread,
  kCells,
  kAnywhere,
  kTiles,
  kStencil,
  kGeneral,
  kCount,
};

FASTPOOL_API const char* name_of(Choice choice);

// How well an option suits a problem. What an algorithm needs decides whether it is possible, and
// tuning only whether it is best.
enum class Fit : uint8_t { kImpossible, kPossible, kBest };

struct Option {
  Choice choice;
  c10::function_ref<Fit()> fit;
};

constexpr Fit possible_and(bool is_best) {
  return is_best ? Fit::kBest : Fit::kPossible;
}

// The first option that is best, or else the last that is possible.
FASTPOOL_API Choice choose(std::initializer_list<Option> options);

// For an option that is taken or left on its own.
FASTPOOL_API bool takes(Choice choice, Fit fit);

FASTPOOL_API bool is_forced(Choice choice);

// Calls `describe` only while plans are being recorded.
FASTPOOL_API void record_plan(c10::function_ref<std::string()> describe);

}  // namespace fastpool
