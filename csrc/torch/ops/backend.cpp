#include "ops/backend.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>

#ifdef FASTPOOL_CUDA_ARCHITECTURES
#include <c10/cuda/CUDAStream.h>
#endif

namespace fastpool::ops {

std::optional<Dtype> dtype_of(at::ScalarType type) {
  constexpr std::array<std::pair<at::ScalarType, Dtype>, 10> kDtypes{{
      {at::kFloat, Dtype::kFloat32},
      {at::kBFloat16, Dtype::kBFloat16},
      {at::kHalf, Dtype::kFloat16},
      {at::kDouble, Dtype::kFloat64},
      {at::kBool, Dtype::kBool},
      {at::kByte, Dtype::kUInt8},
      {at::kChar, Dtype::kInt8},
      {at::kShort, Dtype::kInt16},
      {at::kInt, Dtype::kInt32},
      {at::kLong, Dtype::kInt64},
  }};
  for (const auto& [theirs, ours] : kDtypes) {
    if (theirs == type) return ours;
  }
  return std::nullopt;
}

const char* missing_cuda_reason() {
#ifdef FASTPOOL_CUDA_ARCHITECTURES
  return nullptr;
#else
  // A ROCm torch calls its devices "cuda" too.
  if (at::Context::hasROCM()) {
    return "fastpool has no kernels for AMD GPUs, so their tensors use torch's pooling.";
  }
  return "fastpool was built without CUDA, so CUDA tensors use torch's pooling. "
         "`python -m fastpool` says why, and gives the command that rebuilds it.";
#endif
}

Backend::Backend(at::Device device) : device_(device), kernels_(&cpu_kernels()) {
  if (device.is_cpu()) return;
  TORCH_CHECK(missing_cuda_reason() == nullptr, missing_cuda_reason());
#ifdef FASTPOOL_CUDA_ARCHITECTURES
  guard_.reset_device(device);
  stream = c10::cuda::getCurrentCUDAStream(device.index()).stream();
  kernels_ = &cuda_kernels();
#endif
}

// The caching allocator reuses a block only later on the same stream, so these may die before the
// kernels have run.
void* Backend::allocate(size_t bytes) {
  const auto options = at::TensorOptions(device_).dtype(at::kByte);
  return temporaries_.emplace_back(at::empty({static_cast<int64_t>(bytes)}, options)).data_ptr();
}

void Backend::check_launches() const {
  if (device_.is_cpu()) return;
#ifdef FASTPOOL_CUDA_ARCHITECTURES
  const cudaError_t error = cudaGetLastError();
  TORCH_CHECK(error != cudaErrorNoKernelImageForDevice, "fastpool has no code for the GPU ",
              device_,
              ": it was built for " FASTPOOL_CUDA_ARCHITECTURES
              ". Add this GPU's compute capability to TORCH_CUDA_ARCH_LIST and rebuild with the "
              "command that `python -m fastpool` prints.");
  TORCH_CHECK(error != cudaErrorUnsupportedPtxVersion, "The driver cannot compile fastpool for ",
              device_,
              ", because it is older than the nvcc that built fastpool. Update the driver, or add "
              "this GPU's compute capability to TORCH_CUDA_ARCH_LIST and rebuild with the command "
              "that `python -m fastpool` prints.");
  C10_CUDA_CHECK(error);
#endif
}

}  // namespace fastpool::ops
