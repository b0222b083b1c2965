// The kernels for a tensor's device, and what they need from torch while they run.
#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/DeviceGuard.h>

#include <optional>

#include "core/api.h"

namespace fastpool::ops {

std::optional<Dtype> dtype_of(at::ScalarType type);

// Why this build has no CUDA kernels, or nothing if it has them.
FASTPOOL_API const char* missing_cuda_reason();

class Backend final : public Runtime {
 public:
  explicit Backend(at::Device device);

  const Kernels& kernels() const { return *kernels_; }
  void* allocate(size_t bytes) override;
  // Raises if a launch was refused. It does not wait for the device.
  void check_launches() const;

 private:
  at::Device device_;
  c10::OptionalDeviceGuard guard_;
  const Kernels* kernels_;
  std::vector<at::Tensor> temporaries_;
};

}  // namespace fastpool::ops
