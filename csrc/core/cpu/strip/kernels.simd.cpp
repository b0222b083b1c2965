// Chooses the strip kernel for a problem.
#include "core/cpu/entry_points.h"
#include "core/cpu/vec/vector.h"

#if FASTPOOL_HAS_SIMD
#include "core/cpu/jobs/mirror_codec.h"
#include "core/cpu/jobs/ordered_halves.h"
#include "core/cpu/jobs/tensor_io.h"
#include "core/cpu/jobs/widened_halves.h"
#include "core/cpu/strip/kernels.h"
#include "core/reducers/argmax.h"
#include "core/reducers/max.h"
#include "core/reducers/sum.h"

namespace fastpool::cpu::CPU_CAPABILITY {
namespace {

template <class T, class Half, class Float>
using ByWidth = std::conditional_t<kIsHalf<T>, Half, Float>;

template <StripWindow kWindow, class T>
StripKernel kernel_for(const Problem& problem) {
  using Sums = ByWidth<T, TwinCodec<T>, PlainCodec<Sum, float>>;
  using Maxima =
      ByWidth<T, OrderedHalves<Max<VectorLanes<int16_t>>>, MirrorCodec<Max, float, float>>;
  using Winning =
      ByWidth<T, OrderedHalves<ArgMax<OrderedLanes<T>>>, MirrorCodec<ArgMax, float, float>>;
  // Windows that do not overlap route bits, with nothing to add.
  using Routed = std::conditional_t<kIsHalf<T> && kWindow.kernel == kWindow.stride,
                                    PlainCodec<Sum, int16_t, int16_t>, Sums>;
  const bool forward = problem.direction == Direction::kForward;
  if (problem.reduction == Reduction::kSum) {
    return forward ? &forward_strip<kWindow, Sums> : &backward_strip<kWindow, Sums, false>;
  }
  if (problem.reduction != Reduction::kExtreme) throw_unsupported("this reduction in strips");
  if (!forward) return &backward_strip<kWindow, Routed, true>;
  return problem.winner_format == Winners::kNone ? &forward_strip<kWindow, Maxima>
                                                 : &forward_strip<kWindow, Winning>;
}

template <class T, size_t... kIndex>
auto kernels_for(const Problem& problem, std::index_sequence<kIndex...> /*windows*/) {
  return std::array{kernel_for<kStripWindows[kIndex], T>(problem)...};
}

}  // namespace

void pool_in_strips(const Problem& problem, size_t window, bool is_in_place) {
  for_floating_type(problem.dtype, [&]<class T>() {
    if constexpr (sizeof(T) <= sizeof(float)) {
      const auto kernels =
          kernels_for<T>(problem, std::make_index_sequence<kStripWindows.size()>{});
      run_strips(problem, kVectorBytes, kStripWindows[window], kernels[window], is_in_place);
    } else {
      throw_unsupported("this dtype in strips");
    }
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY

#else
// The passes alone serve a processor with no SIMD instructions that at::vec knows.
void fastpool::cpu::CPU_CAPABILITY::pool_in_strips(const Problem& /*problem*/, size_t /*window*/,
                                                   bool /*is_in_place*/) {
  throw_unsupported("strips without SIMD");
}
#endif
