// The two layouts that kernels take, for tensors of shape (*, channels, `rank` spatial sizes).
#pragma once

#include <ATen/core/Tensor.h>

#include "ops/backend.h"

namespace fastpool::ops {

// As `suggest_memory_format`, for every rank and with or without a batch.
bool is_channels_last(const at::Tensor& tensor, int64_t rank);

// Whether the channels are side by side in memory. In a broadcast or a permuted batch, torch may
// suggest the other layout.
bool lies_channels_last(const at::Tensor& tensor, int64_t rank);

struct Layout {
  int64_t rank = 0;
  bool channels_last = false;

  at::Tensor empty(c10::SymIntArrayRef sizes, const at::TensorOptions& options) const;
  // The tensor's elements in the order of this layout.
  View view(const at::Tensor& tensor) const;
  at::Tensor copy(const at::Tensor& tensor, Backend& backend) const;

  // A tensor that repeats its innermost elements, such as an expanded scalar, has no row for a
  // vector to load. This writes out each distinct row once.
  at::Tensor with_dense_rows(const at::Tensor& tensor, Backend& backend) const;
  // Sets `has_gaps`, from the strides within one sample alone.
  void mark_gaps(const at::Tensor& tensor, PerAxis<AxisShape<int64_t>>& axes) const;

  int64_t outer(const at::Tensor& tensor) const;
  int64_t inner(const at::Tensor& tensor) const;
};

}  // namespace fastpool::ops
