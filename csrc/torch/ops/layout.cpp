#include "ops/layout.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty_strided.h>
#include <c10/util/safe_numerics.h>

namespace fastpool::ops {
namespace {

// Calls `visit(dim)` from the dimension with stride 1 outwards.
template <class Visit>
void for_each_dim(const Layout& layout, int64_t dims, Visit visit) {
  const int64_t channels = layout.channels_last ? dims - layout.rank - 1 : -1;
  if (channels >= 0) visit(channels);
  for (int64_t dim = dims - 1; dim >= 0; --dim) {
    if (dim != channels) visit(dim);
  }
}

template <class Size>
bool are_channels_last(c10::ArrayRef<Size> all_sizes, c10::ArrayRef<Size> all_strides,
                       int64_t rank) {
  const size_t kept = std::min<size_t>(all_sizes.size(), rank + 2);
  c10::SmallVector<Size, 5> sizes(all_sizes.end() - kept, all_sizes.end());
  c10::SmallVector<Size, 5> strides(all_strides.end() - kept, all_strides.end());
  const auto unsqueeze = [&](int64_t dim, int64_t inside) {
    strides.insert(strides.begin() + dim, Size(strides[inside] * sizes[inside]));
    sizes.insert(sizes.begin() + dim, Size(1));
  };
  if (kept == static_cast<size_t>(rank) + 1) unsqueeze(0, 1);
  if (rank == 1) unsqueeze(2, 2);
  return rank == 3 ? c10::is_channels_last_strides_3d<Size>(sizes, strides)
                   : c10::is_channels_last_strides_2d<Size>(sizes, strides);
}

int64_t next_pitch(int64_t pitch, int64_t size, c10::IntArrayRef sizes) {
  int64_t product = 0;
  TORCH_CHECK(!c10::mul_overflows(pitch, std::max<int64_t>(size, 1), &product),
              "fastpool: a result of shape ", sizes, " has too many elements");
  return product;
}

c10::SymInt next_pitch(const c10::SymInt& pitch, const c10::SymInt& size,
                       c10::SymIntArrayRef /*sizes*/) {
  return pitch * size.max(1);
}

template <class Size>
c10::SmallVector<Size, 5> strides_for(const Layout& layout, c10::ArrayRef<Size> sizes) {
  c10::SmallVector<Size, 5> strides(sizes.size());
  Size pitch = 1;
  for_each_dim(layout, static_cast<int64_t>(sizes.size()), [&](int64_t dim) {
    strides[dim] = pitch;
    pitch = next_pitch(pitch, sizes[dim], sizes);
  });
  return strides;
}

}  // namespace

bool is_channels_last(const at::Tensor& tensor, int64_t rank) {
  if (tensor.dim() <= rank) return false;
  if (tensor.unsafeGetTensorImpl()->has_symbolic_sizes_strides()) {
    return are_channels_last(tensor.sym_sizes(), tensor.sym_strides(), rank);
  }
  if (tensor.strides().back() == 1 && tensor.strides()[tensor.dim() - rank - 1] > 1) return false;
  return are_channels_last(tensor.sizes(), tensor.strides(), rank);
}

bool lies_channels_last(const at::Tensor& tensor, int64_t rank) {
  const int64_t channels = tensor.dim() - rank - 1;
  const c10::IntArrayRef sizes = tensor.sizes();
  const c10::IntArrayRef strides = tensor.strides();
  int64_t pixels = tensor.dim() - 1;
  while (pixels > channels && sizes[pixels] == 1) --pixels;
  if (channels >= 0 && sizes[channels] > 1 && pixels > channels && strides[pixels] > 0) {
    if (strides[pixels] == 1 || strides[channels] == 1) return strides[pixels] != 1;
  }
  return is_channels_last(tensor, rank);
}

at::Tensor Layout::empty(c10::SymIntArrayRef sizes, const at::TensorOptions& options) const {
  const auto plain = c10::asIntArrayRefSlowOpt(sizes);
  if (!plain) return at::empty_strided_symint(sizes, strides_for(*this, sizes), options);
  const auto strides = strides_for(*this, *plain);
  // The dispatcher would take longer than a small tensor takes to pool.
  if (options.device().is_cpu()) return at::detail::empty_strided_cpu(*plain, strides, options);
  return at::empty_strided(*plain, strides, options);
}

View Layout::view(const at::Tensor& tensor) const {
  View view(tensor.const_data_ptr(), tensor.element_size());
  for_each_dim(*this, tensor.dim(),
               [&](int64_t dim) { view.add({tensor.sizes()[dim], tensor.strides()[dim]}); });
  return view;
}

at::Tensor Layout::copy(const at::Tensor& tensor, Backend& backend) const {
  at::Tensor result = empty(tensor.sym_sizes(), tensor.options());
  if (!backend.kernels().copy(view(tensor), result.data_ptr(), backend))
    return result.copy_(tensor);
  backend.check_launches();
  return result;
}

at::Tensor Layout::with_dense_rows(const at::Tensor& tensor, Backend& backend) const {
  if (view(tensor).dimension(0).stride != 0) return tensor;
  const int64_t row = inner(tensor) > 1 ? tensor.dim() - rank - 1 : tensor.dim() - 1;
  c10::DimVector sizes(tensor.sizes());
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
    // A vector may hold several pixels of few channels.
    const bool is_in_row = dim == row || (dim == tensor.dim() - 1 && rank > 1);
    if (tensor.stride(dim) == 0 && !is_in_row) sizes[dim] = 1;
  }
  constexpr int64_t kFewestRepeats = 4;
  if (c10::multiply_integers(sizes) > tensor.numel() / kFewestRepeats) return tensor;
  return copy(tensor.as_strided(sizes, tensor.strides()), backend).expand_as(tensor);
}

void Layout::mark_gaps(const at::Tensor& tensor, PerAxis<AxisShape<int64_t>>& axes) const {
  std::optional<Dimension> inside;
  // The channels, if they are last, and then the axes from the width outwards.
  for (int a = inner(tensor) > 1 ? kAxes : kWidth; a >= kAxes - rank; --a) {
    const int64_t dim = a == kAxes ? -rank - 1 : a - kAxes;
    const Dimension next{tensor.size(dim), tensor.stride(dim)};
    if (next.size == 1) continue;
    // With no neighbours side by side it is copied in any case, and pooled as a dense one is.
    if (!inside && next.stride > 1) return;
    if (inside) axes[a].has_gaps = next.stride == 0 || next.stride != inside->size * inside->stride;
    inside = next;
  }
}

int64_t Layout::inner(const at::Tensor& tensor) const {
  return channels_last && tensor.dim() > rank ? tensor.size(-rank - 1) : 1;
}

int64_t Layout::outer(const at::Tensor& tensor) const {
  return c10::multiply_integers(tensor.sizes().slice(0, tensor.dim() - rank)) / inner(tensor);
}

}  // namespace fastpool::ops
