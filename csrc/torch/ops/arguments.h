// A call of a public op. Its arguments are found by name, so that one reader serves every schema.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/function_schema.h>

#include "ops/axes.h"

namespace fastpool::ops {

enum class Argument : uint8_t {
  kKernelSize,
  kStride,
  kPadding,
  kPaddingAfter,
  kDilation,
  kCeilMode,
  kCountIncludePad,
  kDivisorOverride,
  kOutputSize,
  kNormType,
  kRandomSamples,
  kIndices,
  kRunningMean,
  kRunningVar,
  kWeight,
  kBias,
  kUseBatchStats,
  kMomentum,
  kEps,
  kActivation,
  kNegativeSlope,
  kCount,
};

// Where a schema has each argument, or 0.
class Positions {
 public:
  explicit Positions(const c10::FunctionSchema& schema);
  size_t operator[](Argument argument) const { return positions_[static_cast<size_t>(argument)]; }
  size_t self() const { return self_; }

 private:
  uint8_t self_;  // torch's backward ops have the gradient first
  std::array<uint8_t, static_cast<size_t>(Argument::kCount)> positions_{};
};

using SizePerAxis = c10::SmallVector<c10::SymInt, kAxes>;

class Call {
 public:
  Call(const char* op, int64_t rank, const Positions& positions, c10::ArrayRef<c10::IValue> values)
      : op_(op), rank_(rank), positions_(positions), values_(values) {}

  const char* op() const { return op_; }
  int64_t rank() const { return rank_; }
  const at::Tensor& input() const { return values_[positions_.self()].toTensor(); }
  bool is_batched() const { return input().dim() > rank_ + 1; }
  c10::SymInt batch_size() const { return is_batched() ? input().sym_size(0) : 1; }
  c10::SymInt input_size(int64_t axis) const { return input().sym_size(axis - rank_); }

  bool has(Argument argument) const { return positions_[argument] != 0; }
  const c10::IValue& operator[](Argument argument) const { return values_[positions_[argument]]; }
  // Null if the schema has no argument of that name.
  const c10::IValue* find(std::string_view name) const;

  // One number stands for every axis.
  SizePerAxis sizes(Argument argument, int64_t least) const;
  // The same for a number that shapes a window.
  PerAxis<int64_t> steps(Argument argument, int64_t least) const;
  // No stride means the kernel's size.
  PerAxis<int64_t> strides() const;
  std::optional<int64_t> divisor() const;

  // An optional batch, channels, and axes; only the batch may be empty.
  void check_input(bool allow_no_channels = false) const;

  EncodedAxes regular_axes() const;
  EncodedAxes adaptive_axes(c10::SymIntArrayRef output) const;
  EncodedAxes fractional_axes() const;

 private:
  void read_padding(c10::SmallVectorImpl<SymAxis>& axes, bool ceil_mode) const;

  const char* op_;
  int64_t rank_;
  const Positions& positions_;
  c10::ArrayRef<c10::IValue> values_;
};

}  // namespace fastpool::ops
