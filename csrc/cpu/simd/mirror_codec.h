// The codec of max and min, by value or by magnitude: all become a signed max.
#pragma once

#include "cpu/simd/lanes.h"

namespace fastpool::cpu::CPU_CAPABILITY {

template <template <class> class Reducer, class T, class Scalar>
class MirrorCodec {
  using L = VectorLanes<Scalar>;
  using Value = typename L::Value;

 public:
  using Element = T;
  using State = Reducer<L>;

  explicit MirrorCodec(const Problem& problem)
      : keep_(L::code(Mirror::of<Scalar>(problem).keep)),
        flip_(L::code(Mirror::of<Scalar>(problem).flip)) {}

  FASTPOOL_INLINE Value decode(Value value) const {
    constexpr bool kHasMagnitudes = State::kHasCode && std::is_floating_point_v<Scalar>;
    return encode(kHasMagnitudes ? L::keep(keep_, value) : value);
  }
  FASTPOOL_INLINE Value encode(Value value) const { return L::value(L::bits(value) ^ flip_); }

 private:
  typename L::Code keep_, flip_;
};

}  // namespace fastpool::cpu::CPU_CAPABILITY
