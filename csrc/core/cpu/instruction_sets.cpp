#include "core/cpu/instruction_sets.h"

#include <ATen/Version.h>

#include <atomic>

namespace fastpool::cpu {
namespace {

std::atomic<const Kernels*>& active() {
  static std::atomic<const Kernels*> kernels = [] {
    const std::string torch_choice = at::get_cpu_capability();
    const size_t rank = torch_choice == "AVX512" ? 2 : torch_choice == "AVX2" ? 1 : 0;
    return instruction_sets()[std::min(rank, instruction_sets().size() - 1)].kernels;
  }();
  return kernels;
}

}  // namespace

const std::vector<InstructionSet>& instruction_sets() {
  static const std::vector<InstructionSet> sets = [] {
    std::vector<InstructionSet> found{{"portable", &portable::kKernels}};
#ifdef __x86_64__
    if (&avx2::kKernels == nullptr || !__builtin_cpu_supports("avx2") ||
        !__builtin_cpu_supports("fma")) {
      return found;
    }
    found.push_back({"avx2", &avx2::kKernels});
    if (&avx512::kKernels != nullptr && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
      found.push_back({"avx512", &avx512::kKernels});
    }
#endif
    return found;
  }();
  return sets;
}

const Kernels& active_kernels() {
  return *active().load(std::memory_order_relaxed);
}

void set_active_kernels(const Kernels& kernels) {
  active().store(&kernels, std::memory_order_relaxed);
}

}  // namespace fastpool::cpu
