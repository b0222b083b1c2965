// The threads that the core was given with `use_threads`.
#pragma once

#include "core/api.h"

namespace fastpool::cpu {

const Threads& threads();

// Calls `work(begin, end)` for parts of the range, each of at least `grain` items.
template <class Work>
void parallel_for(int64_t begin, int64_t end, int64_t grain, const Work& work) {
  const auto run = [](const void* context, int64_t first, int64_t past) {
    (*static_cast<const Work*>(context))(first, past);
  };
  threads().parallel_for(begin, end, grain, run, &work);
}

}  // namespace fastpool::cpu
