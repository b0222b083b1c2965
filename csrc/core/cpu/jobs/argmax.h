// Max and min with their winners. Each kind of dtype has a file, so that they compile side by side.
#pragma once

#include "core/cpu/jobs/mirror_codec.h"
#include "core/cpu/separable/pipeline.h"
#include "core/reducers/argmax.h"

namespace fastpool::cpu::CPU_CAPABILITY {

// Magnitudes are taken as a tile is opened, so that the usual max does not pay for them.
template <class T>
class ArgMaxJob : public CodecJob<MirrorCodec<ArgMax, T, Wide<T>>> {
  using Base = typename ArgMaxJob::PlainJob;
  using L = VectorLanes<Wide<T>>;

 public:
  using State = ArgMax<L>;

  explicit ArgMaxJob(const Problem& problem)
      : Base(problem), mirror_(Mirror::of<Wide<T>>(problem)) {}

  bool opens() const { return mirror_.keep != Mirror().keep; }

  void open(const TileCursor& tile, const Box& box, Scratch<State> scratch) const {
    const auto keep = L::code(mirror_.keep);
    // The source has flipped the sign, and `keep` may drop it again.
    const auto sign = L::code(mirror_.flip & ~mirror_.keep);
    this->open_with(tile, box, scratch, [=](State state) FASTPOOL_INLINE_LAMBDA {
      state.value = L::value((L::bits(state.value) & keep) | sign);
      return state;
    });
  }

 private:
  Mirror mirror_;
};

void argmax_of_halves(const Problem& problem, const PassPlan& plan);
void argmax_of_integers(const Problem& problem, const PassPlan& plan);

}  // namespace fastpool::cpu::CPU_CAPABILITY
