// Makes CPU tensors run the CUDA kernels.
#include "core/cuda/kernels.h"

namespace fastpool {
namespace {

int64_t narrow_limit = 0;

void pool(const Problem& problem, Runtime& runtime) {
  cuda::pool_within(problem, runtime, narrow_limit);
}

const int64_t* unpool(const Unpooling& problem, Runtime& runtime) {
  return cuda::unpool_within(problem, runtime, narrow_limit);
}

}  // namespace

// A `limit` above zero takes the place of the bound on 32-bit indexing.
extern "C" FASTPOOL_API void use_cuda_kernels(int64_t limit) {
  static const Kernels kLimited{pool, cuda::kKernels.gather, unpool, cuda::kKernels.copy};
  narrow_limit = limit;
  use_cpu_kernels(limit > 0 ? kLimited : cuda::kKernels);
}

}  // namespace fastpool
