// Reads the element that won each window.
#include "core/base/element.h"
#include "core/cuda/device/launch.h"
#include "core/cuda/kernels.h"
#include "core/window/taps.h"
#include "core/window/winners.h"

namespace fastpool::cuda {
namespace {

template <class Bits>
struct Gather {
  using Index = int64_t;
  Problem problem;
  Places<Index> places;

  FASTPOOL_INLINE void operator()(Index at) const { gather_winner<Bits>(problem, places, at); }
};

}  // namespace

void gather(const Problem& problem, Runtime& runtime) {
  for_signed_size(size_of(problem.dtype), [&]<class Bits>() {
    launch(Gather<Bits>{problem, Places<int64_t>(problem.geometry, Direction::kForward)},
           problem.geometry.result_count(Direction::kForward), runtime);
  });
}

}  // namespace fastpool::cuda
