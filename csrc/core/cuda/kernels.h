// The CUDA back end, and the parts that it is built from.
#pragma once

#include "core/api.h"

namespace fastpool::cuda {

extern const Kernels kKernels;

// The same with a lower bound on 32-bit indexing, so that small tensors can test the paths of huge
// ones.
void pool_within(const Problem& problem, Runtime& runtime, int64_t narrow_limit);
const int64_t* unpool_within(const Unpooling& problem, Runtime& runtime, int64_t narrow_limit);

enum class IndexWidth : uint8_t { kNarrow, kWide };

void max_forward(const Problem& problem, IndexWidth width, Runtime& runtime);
void argmax_forward(const Problem& problem, IndexWidth width, Runtime& runtime);
void route(const Problem& problem, IndexWidth width, Runtime& runtime);
void sum_forward(const Problem& problem, IndexWidth width, Runtime& runtime);
void sum_backward(const Problem& problem, IndexWidth width, Runtime& runtime);
void lp(const Problem& problem, IndexWidth width, Runtime& runtime);
void fused_forward(const Problem& problem, IndexWidth width, Runtime& runtime);
void fused_backward(const Problem& problem, IndexWidth width, Runtime& runtime);
// What a fusion with a norm needs before those, and after its forward.
void find_channel_numbers(const Problem& problem, Runtime& runtime);
void restore_lost_winners(const Problem& problem, Runtime& runtime);
void gather(const Problem& problem, Runtime& runtime);
// Returns false for a view that is no batch of large transposed matrices.
bool copy_transposed(const View& view, void* to, Runtime& runtime);

}  // namespace fastpool::cuda
