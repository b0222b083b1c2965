#include "core/cpu/jobs/argmax.h"

#include "core/cpu/entry_points.h"

namespace fastpool::cpu::CPU_CAPABILITY {

void argmax_forward(const Problem& problem, const PassPlan& plan) {
  for_any_type(problem.dtype, [&]<class T>() {
    if constexpr (kIsHalf<T>) {
      argmax_of_halves(problem, plan);
    } else if constexpr (std::is_floating_point_v<T>) {
      run_job<Direction::kForward, ArgMaxJob<T>>(problem, plan);
    } else {
      argmax_of_integers(problem, plan);
    }
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
