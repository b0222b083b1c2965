// One thread's running result over taps in scan order.
//
// The number of planes decides which kernel and which packs take a problem, and must not change a
// sample's bits. So all those kernels add through this class: from zero, and rounding each term.
#pragma once

#include "core/cuda/device/pack.h"
#include "core/reducers/long_sum.h"
#include "core/reducers/scalar_lanes.h"

namespace fastpool::cuda {

// nvcc fuses a multiplication into a plain addition in some kernels, and not in others.
template <class S>
struct UnfusedLanes : ScalarLanes<S, int> {
  static FASTPOOL_INLINE S add(S a, S b) {
#ifdef __CUDA_ARCH__
    if constexpr (std::is_same_v<S, float>) {
      return __fadd_rn(a, b);
    } else {
      return __dadd_rn(a, b);
    }
#else
    return a + b;
#endif
  }
};

template <class State, bool kLong = false, bool kRounds = State::kRounds>
class Running {
 public:
  FASTPOOL_INLINE Running() : Running(State::none()) {}
  FASTPOOL_INLINE explicit Running(const State& start) : state_(start) {}

  template <class Index>
  FASTPOOL_INLINE void take(const State& next, Index code) {
    state_.take(next, code);
  }
  FASTPOOL_INLINE void merge(const State& next) { state_.merge(next); }
  FASTPOOL_INLINE State total() const { return state_; }

 private:
  State state_;
};

// Floating-point sums. With `kLong` they may have any number of terms.
template <class State, bool kLong>
class Running<State, kLong, true> {
  using Part = LongSum<UnfusedLanes<typename State::Lanes::Scalar>>;

 public:
  FASTPOOL_INLINE Running() : Running(State::none()) {}
  FASTPOOL_INLINE explicit Running(const State& start) {
    FASTPOOL_UNROLL
    for (int i = 0; i < State::kCount; ++i) parts_[i] = {0, start.parts[i].value};
  }

  template <class Index>
  FASTPOOL_INLINE void take(const State& next, Index /*code*/) {
    merge(next);
  }

  FASTPOOL_INLINE void merge(const State& next) {
    FASTPOOL_UNROLL
    for (int i = 0; i < State::kCount; ++i) parts_[i].add(next.parts[i].value);
    if constexpr (kLong) {
      if (++terms_ % tuning::kSettledTerms != 0) return;
      FASTPOOL_UNROLL
      for (Part& part : parts_) part.settle();
    }
  }

  FASTPOOL_INLINE State total() const {
    State state;
    FASTPOOL_UNROLL
    for (int i = 0; i < State::kCount; ++i) {
      state.parts[i].value = kLong ? parts_[i].total() : parts_[i].recent;
    }
    return state;
  }

 private:
  Part parts_[State::kCount];
  uint32_t terms_ = 0;
};

}  // namespace fastpool::cuda
