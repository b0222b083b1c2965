#include "core/cpu/jobs/argmax.h"
#include "core/cpu/jobs/ordered_halves.h"

namespace fastpool::cpu::CPU_CAPABILITY {

void argmax_of_halves(const Problem& problem, const PassPlan& plan) {
  for_floating_type(problem.dtype, [&]<class T>() {
    if constexpr (!kIsHalf<T>) {
      throw_unsupported("this dtype as a half");
    } else if (problem.winner_format == Winners::kOffset8 && !problem.by_magnitude) {
      using Codec = OrderedHalves<ArgMax<OrderedLanes<T>>>;
      run_job<Direction::kForward, CodecJob<Codec>>(problem, plan);
    } else {
      run_job<Direction::kForward, ArgMaxJob<T>>(problem, plan);
    }
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
