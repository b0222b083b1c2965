// The `SymInt[] axes` argument of the primitives: for each spatial dimension, the eight numbers of
// a `SymAxis` in order. Exported programs store it, so its meaning is fixed.
#pragma once

#include <c10/core/SymIntArrayRef.h>
#include <c10/util/SmallVector.h>

#include <limits>

#include "core/window/geometry.h"

namespace fastpool::ops {

// As in torch. It keeps every dilated extent, and the sum of two of them, within 63 bits.
constexpr int64_t kLargestArgument = std::numeric_limits<int32_t>::max();
// Of the input and output sizes on an adaptive axis.
constexpr int64_t kLargestProduct = int64_t{1} << 62;

// Guards on a symbolic number. A plain one costs no call, which small tensors would notice.
inline int64_t value_of(const c10::SymInt& number) {
  return number.is_heap_allocated() ? number.guard_int(__FILE__, __LINE__)
                                    : number.as_int_unchecked();
}

struct SymAxis {
  AxisKind kind = AxisKind::kRegular;
  c10::SymInt input = 1;
  c10::SymInt output = 1;
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  c10::SymInt before = 0;
  c10::SymInt after = 0;

  int64_t extent() const { return dilation * (kernel - 1) + 1; }
  // The room in which a regular window after the first may start; negative if not even one fits.
  c10::SymInt travel(bool ceil_mode) const;
};

constexpr size_t kAxisFields = 8;
using EncodedAxes = c10::SmallVector<c10::SymInt, kAxes * kAxisFields>;

void append_axis(EncodedAxes& axes, const SymAxis& axis);

class Axes {
 public:
  // Refuses numbers that no public op would make, so far as they are known.
  Axes(const char* op, c10::SymIntArrayRef encoded);

  int64_t rank() const { return static_cast<int64_t>(axes_.size()); }
  const SymAxis& operator[](int64_t a) const { return axes_[a]; }
  bool are_fractional() const { return axes_[0].kind == AxisKind::kFractional; }
  double kernel_volume() const;

  // The smallest record of winners that is sure to do.
  Winners smallest_winners() const;
  // So far as is known: the kernel checks again.
  bool can_record(Winners format) const;

  // Needs sizes that are not symbolic.
  PerAxis<AxisShape<int64_t>> shapes() const;

 private:
  bool are_concrete() const;
  c10::SmallVector<SymAxis, kAxes> axes_;
};

}  // namespace fastpool::ops
