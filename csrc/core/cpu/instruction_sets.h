// The builds of the CPU kernels, and the choice among them.
#pragma once

#include <string>
#include <vector>

#include "core/api.h"

namespace fastpool::cpu {

namespace portable {
extern const Kernels kKernels;
}
// A build may lack these.
namespace avx2 {
[[gnu::weak]] extern const Kernels kKernels;
}
namespace avx512 {
[[gnu::weak]] extern const Kernels kKernels;
}

struct InstructionSet {
  std::string name;
  const Kernels* kernels;
};

// Those that this processor runs, the fastest last.
FASTPOOL_API const std::vector<InstructionSet>& instruction_sets();

// At first the one that torch itself chose, so ATEN_CPU_CAPABILITY holds for both.
FASTPOOL_API const Kernels& active_kernels();
FASTPOOL_API void set_active_kernels(const Kernels& kernels);

}  // namespace fastpool::cpu
