// AOTInductor in torch 2.11 hands an op the wrong value for a `ScalarType` argument. So the
// programs that it compiles call `_argmax` through this op, which takes the winners' size instead.
#include <torch/library.h>

#include "ops/primitives.h"

namespace fastpool::ops::primitive {
namespace {

std::tuple<Tensor, Tensor> argmax_by_size(const Tensor& self, Sizes axes, Samples samples,
                                          bool smallest, bool by_magnitude, int64_t winner_bytes,
                                          ChannelsLast channels_last) {
  for (const at::ScalarType type : {at::kByte, at::kInt, at::kLong}) {
    if (std::cmp_equal(c10::elementSize(type), winner_bytes)) {
      return handles().argmax.call(self, axes, samples, smallest, by_magnitude, type,
                                   channels_last);
    }
  }
  TORCH_CHECK(false, "_argmax_by_size(): winner_bytes must be 1, 4 or 8, but got ", winner_bytes);
}

}  // namespace

TORCH_LIBRARY_FRAGMENT(fastpool, library) {
  library.def(
      "_argmax_by_size(Tensor self, SymInt[] axes, Tensor? samples, bool smallest, "
      "bool by_magnitude, int winner_bytes, bool? channels_last) -> (Tensor, Tensor)",
      torch::dispatch(c10::DispatchKey::CompositeExplicitAutograd, &argmax_by_size));
}

}  // namespace fastpool::ops::primitive
