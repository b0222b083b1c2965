// Max and min hold halves as 16-bit integers in the same order, with every NaN above infinity.
// That is twice the lanes of a float, and nothing to round.
#pragma once

#include "core/cpu/vec/lanes.h"

namespace fastpool::cpu::CPU_CAPABILITY {

constexpr int kHalfMagnitude = 0x7FFF;

// In sign-magnitude order the negative NaNs are the lowest. Keys are lowered by their number, which
// wraps them round to the top.
constexpr int negative_nans(bool is_float16) {
  return is_float16 ? 0x3FF : 0x7F;
}

template <class S>
class OrderedHalves {
  using L = VectorLanes<int16_t>;
  using Value = L::Value;

 public:
  using Element = int16_t;
  using State = S;

  explicit OrderedHalves(const Problem& problem)
      : flip_(L::code(problem.smallest ? ~kHalfMagnitude : 0)),
        negative_nans_(L::code(negative_nans(problem.dtype == Dtype::kFloat16))) {}

  FASTPOOL_INLINE Value decode(Value bits) const {
    return L::subtract_codes(reverse_negatives(bits ^ flip_), negative_nans_);
  }
  FASTPOOL_INLINE Value encode(Value key) const {
    return reverse_negatives(L::add_codes(key, negative_nans_)) ^ flip_;
  }

 private:
  static FASTPOOL_INLINE Value reverse_negatives(Value bits) {
    const auto signs = std::bit_cast<Value>(std::bit_cast<Native<int16_t>>(bits) >> 15);
    return bits ^ (signs & L::code(kHalfMagnitude));
  }

  Value flip_, negative_nans_;
};

// For winners, the two zeros must tie, and any NaN must beat any other.
template <class T>
struct OrderedLanes : VectorLanes<int16_t> {
  static FASTPOOL_INLINE Mask beats(Value later, Value best) {
    constexpr int kNans = negative_nans(std::is_same_v<T, c10::Half>);
    const Mask is_negative_zero = same(best, code(-1 - kNans));
    const Value zeros_tied = kHasMaskRegisters
                                 ? select(is_negative_zero, code(-kNans), best)
                                 : subtract_codes(best, std::bit_cast<Value>(is_negative_zero));
    return precedes(minimum(zeros_tied, code(kHalfMagnitude - 2 * kNans)), later);
  }
};

}  // namespace fastpool::cpu::CPU_CAPABILITY
