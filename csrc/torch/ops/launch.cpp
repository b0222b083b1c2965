#include "ops/launch.h"

#include <ATen/EmptyTensor.h>

namespace fastpool::ops {

bool accepts(Accepts kinds, at::ScalarType type) {
  if (!dtype_of(type)) return false;
  return kinds == Accepts::kAnyReal || c10::isFloatingType(type) ||
         (kinds == Accepts::kFloatsAndInt64 && type == at::kLong);
}

void check_storage(const char* op, const char* name, const at::Tensor& tensor) {
  const c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  const bool has_memory = impl.has_storage() && !impl.is_python_dispatch() &&
                          !impl.key_set().has(c10::DispatchKey::Functionalize) &&
                          !impl._is_zerotensor() && (impl.is_cpu() || impl.is_cuda());
  if (!has_memory || impl.numel() == 0) return;
  const size_t needed = at::detail::computeStorageNbytes(impl.sizes(), impl.strides(),
                                                         impl.itemsize(), impl.storage_offset());
  const size_t held = impl.unsafe_storage().nbytes();
  TORCH_CHECK(needed <= held, op, "(): ", name, " has shape ", impl.sizes(), " and needs ", needed,
              " bytes, but its data is not allocated: its storage has ", held);
}

Launch::Launch(const char* op, const at::Tensor& source, Accepts kinds,
               c10::SymIntArrayRef spatial_result, std::optional<bool> channels_last)
    : op_(op), source_(source) {
  const auto rank = static_cast<int64_t>(spatial_result.size());
  TORCH_CHECK(rank >= 1 && rank <= kAxes && source.dim() >= rank, op,
              "(): cannot take self of shape ", source.sym_sizes(), " to the spatial size ",
              spatial_result);
  TORCH_CHECK_NOT_IMPLEMENTED(accepts(kinds, source.scalar_type()), op,
                              "(): not implemented for self of dtype ", source.scalar_type());
  check_storage(op, "self", source);
  for (const c10::SymInt& size : spatial_result) {
    TORCH_SYM_CHECK(size.sym_ge(0), op, "(): sizes must not be negative, but got ", spatial_result);
  }
  result_sizes_.append(source.sym_sizes().begin(), source.sym_sizes().end() - rank);
  result_sizes_.append(spatial_result.begin(), spatial_result.end());
  wanted_ = computing_ = {rank, channels_last ? *channels_last : is_channels_last(source, rank)};
}

void Launch::expect(const char* name, const at::Tensor& tensor, c10::SymIntArrayRef sizes,
                    at::ScalarType type) const {
  TORCH_CHECK(tensor.scalar_type() == type, op_, "(): ", name, " must have dtype ", type,
              ", but got ", tensor.scalar_type());
  TORCH_CHECK(tensor.device() == source_.device() && tensor.layout() == at::kStrided, op_,
              "(): ", name, " must be a strided tensor on ", source_.device(), ", but got a ",
              tensor.layout(), " one on ", tensor.device());
  check_storage(op_, name, tensor);
  const c10::SymIntArrayRef got = tensor.sym_sizes();
  const auto plain = c10::asIntArrayRefSlowOpt(got);
  if (plain && plain == c10::asIntArrayRefSlowOpt(sizes)) return;
  c10::SymBool same = got.size() == sizes.size();
  for (size_t d = 0; d < std::min(got.size(), sizes.size()); ++d) {
    same = same.sym_and(got[d].sym_eq(sizes[d]));
  }
  TORCH_SYM_CHECK(same, op_, "(): ", name, " must have shape ", sizes, ", but got ", got);
}

at::Tensor Launch::empty_result(at::ScalarType type) const {
  return (has_work() ? computing_ : wanted_).empty(result_sizes_, source_.options().dtype(type));
}

Dtype Launch::dtype() const {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the constructor checked it
  return *dtype_of(source_.scalar_type());
}

bool Launch::has_work() const {
  return !source_.is_meta() &&
         std::none_of(result_sizes_.begin(), result_sizes_.end(),
                      [](const c10::SymInt& size) { return value_of(size) == 0; });
}

Backend& Launch::backend() {
  return backend_ ? *backend_ : backend_.emplace(source_.device());
}

const void* Launch::elements(const at::Tensor& tensor) {
  const bool is_dense = computing_.view(tensor).is_dense();
  return held(is_dense ? tensor : computing_.copy(tensor, backend())).const_data_ptr();
}

at::Tensor Launch::finish(const at::Tensor& result) {
  if (!backend_) return result;
  backend_->check_launches();
  if (wanted_.channels_last == computing_.channels_last) return result;
  return wanted_.copy(result, *backend_);
}

}  // namespace fastpool::ops
