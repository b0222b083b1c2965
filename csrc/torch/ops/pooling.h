// The public ops, in terms of the primitives. Each function serves every rank and overload.
#pragma once

#include "ops/arguments.h"

namespace fastpool::ops {

// The indices are undefined unless they were asked for.
struct Pooled {
  at::Tensor values, indices;
};

struct Wanted {
  bool smallest = false;
  bool indices = false;
};

// Whether torch's max keeps that layout. Users `.view` results, so ours must have the same strides.
bool max_keeps_channels_last(const Call& call, Wanted wanted);

Pooled extreme_pool(const Call& call, Wanted wanted);
Pooled adaptive_extreme_pool(const Call& call, Wanted wanted);
Pooled fractional_max_pool(const Call& call, Wanted wanted);
Pooled avg_pool(const Call& call, Wanted wanted);
Pooled sum_pool(const Call& call, Wanted wanted);
Pooled adaptive_avg_pool(const Call& call, Wanted wanted);
Pooled lp_pool(const Call& call, Wanted wanted);
Pooled max_unpool(const Call& call, Wanted wanted);

// The samples of a fractional pooling, in the shape of the input's planes.
at::Tensor samples_of_batch(const Call& call, const at::Tensor& samples);

// The size of the result, from either form of the arguments.
SizePerAxis unpooled_size(const Call& call);

}  // namespace fastpool::ops
