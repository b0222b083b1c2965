// The builds of the CPU kernels, and the choice among them.
#include <atomic>
#include <vector>

#include "core/api.h"

namespace fastpool {

namespace cpu::portable {
extern const Kernels kKernels;
}
// A build may lack these.
namespace cpu::avx2 {
[[gnu::weak]] extern const Kernels kKernels;
}
namespace cpu::avx512 {
[[gnu::weak]] extern const Kernels kKernels;
}

namespace {

std::vector<InstructionSet> find_instruction_sets() {
  std::vector<InstructionSet> found{{"portable", &cpu::portable::kKernels}};
#ifdef __x86_64__
  if (&cpu::avx2::kKernels == nullptr || !__builtin_cpu_supports("avx2") ||
      !__builtin_cpu_supports("fma")) {
    return found;
  }
  found.push_back({"avx2", &cpu::avx2::kKernels});
  if (&cpu::avx512::kKernels != nullptr && __builtin_cpu_supports("avx512vl") &&
      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq")) {
    found.push_back({"avx512", &cpu::avx512::kKernels});
  }
#endif
  return found;
}

std::atomic<const Kernels*>& active() {
  static std::atomic<const Kernels*> kernels = instruction_sets().back().kernels;
  return kernels;
}

}  // namespace

std::span<const InstructionSet> instruction_sets() {
  static const std::vector<InstructionSet> sets = find_instruction_sets();
  return sets;
}

const Kernels& cpu_kernels() {
  return *active().load(std::memory_order_relaxed);
}

void use_cpu_kernels(const Kernels& kernels) {
  active().store(&kernels, std::memory_order_relaxed);
}

}  // namespace fastpool
