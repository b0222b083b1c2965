// The tensors of a problem as one list, for code that treats them all alike.
#pragma once

#include "core/api.h"
#include "core/base/element.h"
#include "core/window/winners.h"

namespace fastpool {

struct Operand {
  const void** address;  // where the problem holds it
  int64_t element_bytes;
  int64_t plane;  // its elements for each outer index
  bool has_source_shape;
  bool is_written;

  int64_t plane_bytes() const { return plane * element_bytes; }
  uint8_t* at(int64_t element) const {
    return static_cast<uint8_t*>(const_cast<void*>(*address)) + element * element_bytes;
  }
  uint8_t* at_plane(int64_t index) const { return at(index * plane); }
};

constexpr size_t kMostOperands = 5;
using Operands = SmallVector<Operand, kMostOperands>;

// The source comes first, and then the result.
inline Operands operands_of(Problem& problem) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const Direction to = problem.direction;
  const bool forward = to == Direction::kForward;
  Operands operands;
  const auto add = [&](auto& pointer, size_t bytes, bool has_source_shape, bool is_written) {
    const int64_t pixels = has_source_shape ? geometry.source_plane(to) : geometry.result_plane(to);
    operands.push_back({const_cast<const void**>(&pointer), static_cast<int64_t>(bytes),
                        pixels * geometry.inner, has_source_shape, is_written});
  };
  const size_t bytes = size_of(problem.dtype);
  add(problem.source, bytes, true, false);
  add(problem.result, bytes, false, true);
  if (problem.input != nullptr) add(problem.input, bytes, false, false);
  // A forward writes these beside its result, and the backward reads them beside its source.
  if (problem.winners != nullptr)
    add(problem.winners, size_of(problem.winner_format), !forward, forward);
  if (problem.norms != nullptr) add(problem.norms, wide_size_of(problem.dtype), !forward, forward);
  if (problem.winning_inputs != nullptr) add(problem.winning_inputs, bytes, !forward, forward);
  return operands;
}

inline View source_view(const Problem& problem) {
  return problem.source_strides().view(problem.source, static_cast<int64_t>(size_of(problem.dtype)),
                                       problem.geometry, problem.direction);
}

// The problem of some of its outer indices alone, which must lie as its first ones do.
inline Problem planes_of(Problem problem, Span<int64_t> planes) {
  const Operands operands = operands_of(problem);
  const void* const source = operands[0].at(problem.source_strides().of_plane(planes.first));
  for (const Operand& operand : operands) *operand.address = operand.at_plane(planes.first);
  problem.source = source;
  Geometry<int64_t>& geometry = problem.geometry;
  if (geometry.samples != nullptr) geometry.samples += planes.first * geometry.sample_bytes;
  geometry.outer = planes.count;
  problem.first_plane += planes.first;
  return problem;
}

}  // namespace fastpool
