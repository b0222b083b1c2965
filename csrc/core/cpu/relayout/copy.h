// Copies between layouts. torch's own go an element at a time wherever they transpose.
#pragma once

#include <c10/util/SmallVector.h>

#include <cstdint>

#include "core/api.h"

namespace fastpool::cpu {

using Transpose = decltype(Kernels::transpose);

struct Dimension {
  int64_t size = 1;
  int64_t stride = 0;
};

// Elements anywhere in memory, in the order that a dense copy would hold them.
class View {
 public:
  View(const void* first, int64_t element_bytes) : first_(first), element_bytes_(element_bytes) {}

  // From the innermost outwards.
  void add(Dimension dimension);

  int64_t size() const;
  bool is_dense() const;
  bool needs_transposing() const;

  // On this thread alone.
  void copy(Span<int64_t> elements, void* to, Transpose transpose) const;
  void copy_all(void* to, Transpose transpose) const;

 private:
  const void* first_;
  int64_t element_bytes_;
  c10::SmallVector<Dimension, 5> dimensions_;
};

}  // namespace fastpool::cpu
