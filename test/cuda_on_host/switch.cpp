// Makes CPU tensors run the CUDA kernels.
#include "core/cpu/instruction_sets.h"
#include "core/cuda/kernels.h"

namespace fastpool {
namespace {

int64_t narrow_limit = 0;

void pool(const Problem& problem, Device& device) {
  cuda::pool_within(problem, device, narrow_limit);
}

const int64_t* unpool(const Unpooling& problem, Device& device) {
  return cuda::unpool_within(problem, device, narrow_limit);
}

}  // namespace

// A `limit` above zero takes the place of the bound on 32-bit indexing.
extern "C" FASTPOOL_API void use_cuda_kernels(int64_t limit) {
  static const Kernels kLimited{pool, cuda::kKernels.gather, unpool};
  narrow_limit = limit;
  cpu::set_active_kernels(limit > 0 ? kLimited : cuda::kKernels);
}

}  // namespace fastpool
