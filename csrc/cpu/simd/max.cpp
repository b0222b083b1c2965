// Max and min without winners.
#include "cpu/simd/entry_points.h"
#include "cpu/simd/mirror_codec.h"
#include "cpu/simd/pipeline.h"
#include "cpu/simd/tensor_io.h"

namespace fastpool::cpu::CPU_CAPABILITY {
namespace {

// Holds halves as 16-bit integers in the same order, with every NaN above infinity. That is twice
// the lanes of a float, one instruction for a tap, and nothing to round.
class OrderedHalves {
  using L = VectorLanes<int16_t>;
  using Value = L::Value;

 public:
  using Element = int16_t;
  using State = Max<L>;

  explicit OrderedHalves(const Problem& problem)
      : flip_(L::code(problem.smallest ? ~kMagnitude : 0)),
        negative_nans_(L::code(problem.dtype == Dtype::kFloat16 ? 0x3FF : 0x7F)) {}

  // In sign-magnitude order the negative NaNs are the lowest; the subtraction wraps them round.
  FASTPOOL_INLINE Value decode(Value bits) const {
    return L::subtract_codes(reverse_negatives(bits ^ flip_), negative_nans_);
  }
  FASTPOOL_INLINE Value encode(Value key) const {
    return reverse_negatives(L::add_codes(key, negative_nans_)) ^ flip_;
  }

 private:
  static constexpr int kMagnitude = 0x7FFF;

  static FASTPOOL_INLINE Value reverse_negatives(Value bits) {
    return bits ^ L::keep(bits < L::zero(), L::code(kMagnitude));
  }

  Value flip_, negative_nans_;
};

}  // namespace

void max_forward(const Problem& problem) {
  for_any_type(problem.dtype, [&]<class T>() {
    using Codec = std::conditional_t<kIsHalf<T>, OrderedHalves, MirrorCodec<Max, T, T>>;
    run_job<Direction::kForward, PlainJob<TensorSource<Codec>, TensorSink<Codec>>>(problem);
  });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
