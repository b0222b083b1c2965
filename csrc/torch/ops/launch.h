// One call of a primitive: checks its tensors, allocates its results, and runs its kernel. Meta
// tensors take the same path up to the kernel, so they get the same errors and the same strides.
#pragma once

#include "ops/axes.h"
#include "ops/backend.h"
#include "ops/layout.h"

namespace fastpool::ops {

enum class Accepts : uint8_t { kFloats, kFloatsAndInt64, kAnyReal };

bool accepts(Accepts kinds, at::ScalarType type);

// Raises if the tensor reaches past its memory, as one does whose storage FSDP has freed.
FASTPOOL_API void check_storage(const char* op, const char* name, const at::Tensor& tensor);

class Launch {
 public:
  // `source` and the result differ in their last `spatial_result.size()` sizes.
  Launch(const char* op, const at::Tensor& source, Accepts kinds,
         c10::SymIntArrayRef spatial_result, std::optional<bool> channels_last);

  c10::SymIntArrayRef result_sizes() const { return result_sizes_; }
  void expect(const char* name, const at::Tensor& tensor, c10::SymIntArrayRef sizes,
              at::ScalarType type) const;

  // Kernels work in the layout of the results, unless told otherwise; then `finish` converts those.
  void compute_in(bool channels_last) { computing_.channels_last = channels_last; }
  const Layout& layout() const { return computing_; }

  at::Tensor empty_result(at::ScalarType type) const;
  Dtype dtype() const;
  bool has_work() const;
  Backend& backend();
  // The address of the tensor's elements as kernels want them, valid while this object lives.
  const void* elements(const at::Tensor& tensor);
  const at::Tensor& held(at::Tensor tensor) { return held_.emplace_back(std::move(tensor)); }
  at::Tensor finish(const at::Tensor& result);

 private:
  const char* op_;
  const at::Tensor& source_;
  c10::SymDimVector result_sizes_;
  Layout wanted_, computing_;
  std::optional<Backend> backend_;
  c10::SmallVector<at::Tensor, 4> held_;
};

}  // namespace fastpool::ops
