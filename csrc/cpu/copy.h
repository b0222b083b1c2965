// Copies between layouts. torch's own go an element at a time wherever they transpose.
#pragma once

#include <c10/util/SmallVector.h>

#include <cstdint>

#include "window/axis.h"

namespace fastpool::cpu {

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

  // On this thread alone.
  void copy(Span<int64_t> elements, void* to) const;
  void copy_all(void* to) const;

 private:
  const void* first_;
  int64_t element_bytes_;
  c10::SmallVector<Dimension, 5> dimensions_;
};

// `to[column * to_pitch + row] = from[row * from_pitch + column]`. Meanwhile it prefetches as many
// bytes from `wanted_next` on, if that is not null.
void transpose(int64_t element_bytes, const void* from, int64_t from_pitch, void* to,
               int64_t to_pitch, int64_t rows, int64_t columns, const void* wanted_next = nullptr);

}  // namespace fastpool::cpu
