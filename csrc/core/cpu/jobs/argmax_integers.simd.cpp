#include "core/cpu/jobs/argmax.h"

namespace fastpool::cpu::CPU_CAPABILITY {

void argmax_of_integers(const Problem& problem, const PassPlan& plan) {
  for_any_type(problem.dtype, [&]<class T>() {
    if constexpr (std::is_integral_v<T>) {
      run_job<Direction::kForward, ArgMaxJob<T>>(problem, plan);
    } else {
      throw_unsupported("this dtype as an integer");
    }
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
