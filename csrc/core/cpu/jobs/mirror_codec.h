// The codec of max and min: both become a signed max.
#pragma once

#include "core/cpu/vec/lanes.h"

namespace fastpool::cpu::CPU_CAPABILITY {

template <template <class> class Reducer, class T, class Scalar>
class MirrorCodec {
  using L = VectorLanes<Scalar>;
  using Value = typename L::Value;

 public:
  using Element = T;
  using State = Reducer<L>;

  explicit MirrorCodec(const Problem& problem) : flip_(L::code(Mirror::of<Scalar>(problem).flip)) {}

  FASTPOOL_INLINE Value decode(Value value) const { return encode(value); }
  FASTPOOL_INLINE Value encode(Value value) const { return L::value(L::bits(value) ^ flip_); }

 private:
  typename L::Code flip_;
};

}  // namespace fastpool::cpu::CPU_CAPABILITY
