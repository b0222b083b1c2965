// Copies between layouts. torch's own go an element at a time wherever they transpose.
#pragma once

#include "core/api.h"

namespace fastpool::cpu {

// `to[column * to_pitch + row] = from[row * from_pitch + column]`
struct Transposition {
  size_t element_bytes = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  const void* from = nullptr;
  int64_t from_pitch = 0;
  void* to = nullptr;
  int64_t to_pitch = 0;
  const void* wanted_next = nullptr;  // as many bytes from here on are prefetched meanwhile
};

// Each instruction set has its own.
using Transpose = void (*)(const Transposition&);

// On this thread alone. Without `transpose`, a view that needs it is copied an element at a time.
void copy_part(const View& view, Span<int64_t> elements, void* to, Transpose transpose = nullptr);
void copy_all(const View& view, void* to, Transpose transpose);

// The first tap of each window, where none lies in the padding.
View first_taps(const Problem& problem);

}  // namespace fastpool::cpu
