// Gives the core torch's threads and torch's choice of instruction set, so that
// `torch.set_num_threads` and ATEN_CPU_CAPABILITY hold for both.
#include <ATen/Parallel.h>
#include <ATen/Version.h>

#include "core/api.h"

namespace fastpool::ops {
namespace {

void parallel_for(int64_t begin, int64_t end, int64_t grain, Threads::Work work,
                  const void* context) {
  at::parallel_for(begin, end, grain,
                   [=](int64_t first, int64_t past) { work(context, first, past); });
}

[[maybe_unused]] const bool kGiven = [] {
  use_threads({parallel_for, at::get_num_threads, at::in_parallel_region});
  const std::string choice = at::get_cpu_capability();
  const size_t rank = choice == "AVX512" ? 2 : choice == "AVX2" ? 1 : 0;
  use_cpu_kernels(*instruction_sets()[std::min(rank, instruction_sets().size() - 1)].kernels);
  return true;
}();

}  // namespace
}  // namespace fastpool::ops
