// The only code that knows about grids, blocks and atomics. A kernel is a plain function of its
// thread's number, so an ordinary C++ compiler gets a twin of each launch that loops on the host.
#pragma once

#include <c10/macros/Macros.h>

#include <array>
#include <bit>
#include <cstdint>

#include "cuda/tuning.h"
#include "window/problem.h"

namespace fastpool::cuda {

// How a block's threads form groups whose `workers` each merge their results into one.
// `side_by_side` groups are interleaved. Both are powers of two.
struct Grouping {
  int side_by_side;
  int workers;
  int side_bits = std::countr_zero(static_cast<unsigned>(side_by_side));
  int worker_bits = std::countr_zero(static_cast<unsigned>(workers));

  FASTPOOL_INLINE int groups_per_block() const { return tuning::kGroupBlockThreads >> worker_bits; }
  FASTPOOL_INLINE int worker(int thread) const { return (thread >> side_bits) & (workers - 1); }
  FASTPOOL_INLINE int64_t group(int64_t block, int thread) const {
    return block * groups_per_block() + (thread >> (side_bits + worker_bits) << side_bits) +
           (thread & (side_by_side - 1));
  }
};

// The steps of a block of groups, between which its threads wait for each other. A kernel has
// `State partial(group, worker)` and `finish(group, state)`.
template <class Kernel>
struct GroupSteps {
  using State = typename Kernel::State;
  Kernel kernel;
  Grouping grouping;
  typename Kernel::Index groups;

  FASTPOOL_INLINE void begin(int64_t block, int thread, State* shared) const {
    const int64_t group = grouping.group(block, thread);
    shared[thread] = group < groups ? kernel.partial(static_cast<typename Kernel::Index>(group),
                                                     grouping.worker(thread))
                                    : State::none();
  }
  FASTPOOL_INLINE void halve(int left, int thread, State* shared) const {
    if (grouping.worker(thread) >= left) return;
    State state = shared[thread];
    state.merge(shared[thread + left * grouping.side_by_side]);
    shared[thread] = state;
  }
  FASTPOOL_INLINE void end(int64_t block, int thread, const State* shared) const {
    const int64_t group = grouping.group(block, thread);
    if (grouping.worker(thread) == 0 && group < groups) {
      kernel.finish(static_cast<typename Kernel::Index>(group), shared[thread]);
    }
  }
};

#ifdef __CUDACC__

template <class Kernel>
__global__ void __launch_bounds__(tuning::kBlockThreads)
    run_threads(const __grid_constant__ Kernel kernel, int64_t threads) {
  const int64_t thread = int64_t{blockIdx.x} * tuning::kBlockThreads + threadIdx.x;
  if (thread < threads) kernel(static_cast<typename Kernel::Index>(thread));
}

template <class Kernel>
__global__ void __launch_bounds__(tuning::kGroupBlockThreads)
    run_groups(const __grid_constant__ GroupSteps<Kernel> steps) {
  __shared__ typename Kernel::State shared[tuning::kGroupBlockThreads];
  const int thread = static_cast<int>(threadIdx.x);
  steps.begin(blockIdx.x, thread, shared);
  for (int left = steps.grouping.workers / 2; left > 0; left /= 2) {
    __syncthreads();
    steps.halve(left, thread, shared);
  }
  steps.end(blockIdx.x, thread, shared);
}

#endif

template <class Kernel>
void launch(const Kernel& kernel, int64_t threads, [[maybe_unused]] const Device& device) {
#ifdef __CUDACC__
  const auto blocks = static_cast<unsigned>(ceil_div<int64_t>(threads, tuning::kBlockThreads));
  run_threads<<<blocks, tuning::kBlockThreads, 0, static_cast<cudaStream_t>(device.stream)>>>(
      kernel, threads);
#else
  // Backwards, so that nothing comes to depend on the order.
  while (threads-- > 0) kernel(static_cast<typename Kernel::Index>(threads));
#endif
}

template <class Kernel>
void launch_groups(const Kernel& kernel, int64_t groups, Grouping grouping,
                   [[maybe_unused]] const Device& device) {
  const GroupSteps<Kernel> steps{kernel, grouping, static_cast<typename Kernel::Index>(groups)};
  const auto blocks = ceil_div<int64_t>(groups, grouping.groups_per_block());
  constexpr int kThreads = tuning::kGroupBlockThreads;
#ifdef __CUDACC__
  run_groups<<<static_cast<unsigned>(blocks), kThreads, 0,
               static_cast<cudaStream_t>(device.stream)>>>(steps);
#else
  std::array<typename Kernel::State, kThreads> shared;
  for (int64_t block = 0; block < blocks; ++block) {
    for (int thread = 0; thread < kThreads; ++thread) steps.begin(block, thread, shared.data());
    for (int left = grouping.workers / 2; left > 0; left /= 2) {
      for (int thread = 0; thread < kThreads; ++thread) steps.halve(left, thread, shared.data());
    }
    for (int thread = 0; thread < kThreads; ++thread) steps.end(block, thread, shared.data());
  }
#endif
}

// The result of integer maxima does not depend on their order.
template <class Index>
FASTPOOL_INLINE void raise_to(Index* place, Index value) {
#ifdef __CUDA_ARCH__
  using Atomic = std::conditional_t<sizeof(Index) == sizeof(int), int, long long>;
  atomicMax(reinterpret_cast<Atomic*>(place), static_cast<Atomic>(value));
#else
  *place = std::max(*place, value);
#endif
}

// A GPU cannot raise without the host waiting for it, so there this is a device-side assert.
FASTPOOL_INLINE void refuse_index([[maybe_unused]] const int64_t* index,
                                  [[maybe_unused]] const int64_t** refused) {
#ifdef __CUDA_ARCH__
  CUDA_KERNEL_ASSERT_MSG(false, "max_unpool(): an index lies outside its plane");
#else
  *refused = index;
#endif
}

}  // namespace fastpool::cuda
