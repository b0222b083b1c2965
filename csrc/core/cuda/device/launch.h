// The only code that knows about grids, blocks and atomics. A kernel is a plain function of its
// thread's number, so an ordinary C++ compiler gets a version of each launch that loops on the
// host.
#pragma once

#include <c10/macros/Macros.h>

#include <bit>
#include <cstdint>
#include <vector>

#include "core/api.h"
#include "core/cuda/device/pack.h"
#include "core/cuda/tuning.h"

namespace fastpool::cuda {

constexpr int64_t kWarp = 32;

// How a block's threads form groups whose `workers` each merge their results into one.
// `side_by_side` groups are interleaved. Both are powers of two.
struct Grouping {
  Grouping(int side_by_side, int workers)
      : side_by_side(side_by_side),
        workers(workers),
        threads(std::max(side_by_side * workers, tuning::kBlockThreads)),
        side_bits_(std::countr_zero(static_cast<unsigned>(side_by_side))),
        worker_bits_(std::countr_zero(static_cast<unsigned>(workers))) {}

  FASTPOOL_INLINE int groups_per_block() const { return threads >> worker_bits_; }
  FASTPOOL_INLINE int worker(int thread) const { return (thread >> side_bits_) & (workers - 1); }
  FASTPOOL_INLINE int64_t group(int64_t block, int thread) const {
    return block * groups_per_block() + (thread >> (side_bits_ + worker_bits_) << side_bits_) +
           (thread & (side_by_side - 1));
  }

  int side_by_side, workers, threads;

 private:
  int side_bits_, worker_bits_;
};

// What each thread of a group does before and after the merging. A kernel has
// `State partial(group, worker)` and `finish(group, state)`.
template <class Kernel>
struct GroupSteps {
  using State = typename Kernel::State;
  using Index = typename Kernel::Index;
  Kernel kernel;
  Grouping grouping;
  int64_t groups;

  FASTPOOL_INLINE State begin(int64_t block, int thread) const {
    const int64_t group = grouping.group(block, thread);
    return group < groups ? kernel.partial(static_cast<Index>(group), grouping.worker(thread))
                          : State::none();
  }
  FASTPOOL_INLINE void end(int64_t block, int thread, const State& state) const {
    const int64_t group = grouping.group(block, thread);
    if (grouping.worker(thread) == 0 && group < groups) {
      kernel.finish(static_cast<Index>(group), state);
    }
  }
};

#ifdef __CUDACC__

// A kernel may ask for some blocks to run at once, which bounds its registers. Zero does not.
template <class Kernel>
constexpr int fewest_resident_blocks() {
  if constexpr (requires { Kernel::kResidentBlocks; }) {
    return Kernel::kResidentBlocks;
  } else {
    return 0;
  }
}

template <class State>
__device__ State* shared_states() {
  extern __shared__ int4 memory[];
  return reinterpret_cast<State*>(memory);
}

template <class Kernel>
__global__ void __launch_bounds__(tuning::kBlockThreads, fewest_resident_blocks<Kernel>())
    run_threads(const __grid_constant__ Kernel kernel, int64_t threads) {
  const int64_t thread = int64_t{blockIdx.x} * tuning::kBlockThreads + threadIdx.x;
  if (thread < threads) kernel(static_cast<typename Kernel::Index>(thread));
}

template <class Kernel>
__global__ void __launch_bounds__(tuning::kMostGroupThreads, fewest_resident_blocks<Kernel>())
    run_groups(const __grid_constant__ GroupSteps<Kernel> steps) {
  using State = typename Kernel::State;
  const Grouping& grouping = steps.grouping;
  const int thread = static_cast<int>(threadIdx.x);
  State state = steps.begin(blockIdx.x, thread);
  int left = grouping.workers / 2;
  for (State* const shared = shared_states<State>(); left * grouping.side_by_side >= kWarp;
       left /= 2) {
    if (grouping.worker(thread) / 2 < left) store_whole(shared + thread, state);
    __syncthreads();
    if (grouping.worker(thread) < left) {
      state.merge(load_whole<State>(shared + thread + left * grouping.side_by_side));
    }
  }
  FASTPOOL_KEEP_LOOP
  for (; left > 0; left /= 2) {
    auto other = same_bits<Words<State>>(state);
    for (auto& word : other.words) word = __shfl_down_sync(~0U, word, left * grouping.side_by_side);
    state.merge(same_bits<State>(other));
  }
  steps.end(blockIdx.x, thread, state);
}

template <class Kernel>
__global__ void __launch_bounds__(tuning::kTileThreads, tuning::kResidentTiles)
    run_phases(const __grid_constant__ Kernel kernel) {
  const auto part = kernel.part(static_cast<int32_t>(blockIdx.x));
  FASTPOOL_UNROLL
  for (int phase = 0; phase < Kernel::kPhases; ++phase) {
    if (phase > 0) __syncthreads();
    FASTPOOL_KEEP_LOOP
    for (int item = threadIdx.x; item < kernel.items[phase]; item += blockDim.x) {
      kernel(phase, part, item, shared_states<typename Kernel::State>());
    }
  }
}

#endif

template <class Kernel>
void launch(const Kernel& kernel, int64_t threads, [[maybe_unused]] const Runtime& runtime) {
#ifdef __CUDACC__
  const auto blocks = static_cast<unsigned>(ceil_div<int64_t>(threads, tuning::kBlockThreads));
  run_threads<<<blocks, tuning::kBlockThreads, 0, static_cast<cudaStream_t>(runtime.stream)>>>(
      kernel, threads);
#else
  // Backwards, so that nothing comes to depend on the order.
  while (threads-- > 0) kernel(static_cast<typename Kernel::Index>(threads));
#endif
}

template <class Kernel>
void launch_groups(const Kernel& kernel, int64_t groups, Grouping grouping,
                   [[maybe_unused]] const Runtime& runtime) {
  using State = typename Kernel::State;
  const GroupSteps<Kernel> steps{kernel, grouping, groups};
  const auto blocks = ceil_div<int64_t>(groups, grouping.groups_per_block());
#ifdef __CUDACC__
  const bool fits_warp = grouping.side_by_side * grouping.workers <= kWarp;
  run_groups<<<static_cast<unsigned>(blocks), grouping.threads,
               fits_warp ? 0 : grouping.threads * sizeof(State),
               static_cast<cudaStream_t>(runtime.stream)>>>(steps);
#else
  std::vector<State> states(grouping.threads);
  for (int64_t block = 0; block < blocks; ++block) {
    const auto for_each_thread = [&](auto step) {
      for (int thread = 0; thread < grouping.threads; ++thread) step(thread, states[thread]);
    };
    for_each_thread([&](int thread, State& state) { state = steps.begin(block, thread); });
    for (int left = grouping.workers / 2; left > 0; left /= 2) {
      for_each_thread([&](int thread, State& state) {
        if (grouping.worker(thread) < left)
          state.merge(states[thread + left * grouping.side_by_side]);
      });
    }
    for_each_thread([&](int thread, const State& state) { steps.end(block, thread, state); });
  }
#endif
}

// A block works through `kernel.items[phase]` in each of `kPhases`, and keeps `states` between
// them.
template <class Kernel>
void launch_phases(const Kernel& kernel, int64_t blocks, int64_t states,
                   [[maybe_unused]] const Runtime& runtime) {
  using State = typename Kernel::State;
#ifdef __CUDACC__
  run_phases<<<static_cast<unsigned>(blocks), tuning::kTileThreads, states * sizeof(State),
               static_cast<cudaStream_t>(runtime.stream)>>>(kernel);
#else
  std::vector<State> shared(states);
  while (blocks-- > 0) {
    const auto part = kernel.part(static_cast<int32_t>(blocks));
    for (int phase = 0; phase < Kernel::kPhases; ++phase) {
      for (int item = kernel.items[phase]; item-- > 0;) kernel(phase, part, item, shared.data());
    }
  }
#endif
}

inline void copy_bytes(void* to, const void* from, size_t bytes,
                       [[maybe_unused]] const Runtime& runtime) {
#ifdef __CUDACC__
  cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice,
                  static_cast<cudaStream_t>(runtime.stream));
#else
  std::memcpy(to, from, bytes);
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
