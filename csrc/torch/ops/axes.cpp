#include "ops/axes.h"

#include <algorithm>

namespace fastpool::ops {
namespace {

bool is_concrete(const SymAxis& axis) {
  return !axis.input.is_symbolic() && !axis.output.is_symbolic() && !axis.before.is_symbolic() &&
         !axis.after.is_symbolic();
}

bool is_valid(const SymAxis& axis) {
  for (const int64_t argument : {axis.kernel, axis.stride, axis.dilation}) {
    if (argument < 1 || argument > kLargestArgument) return false;
  }
  if (!is_concrete(axis)) return true;
  const int64_t input = value_of(axis.input);
  const int64_t output = value_of(axis.output);
  const int64_t before = value_of(axis.before);
  const int64_t after = value_of(axis.after);
  if (input < 1 || input >= kLargestProduct / 2 || output < 0 || before < 0 || after < 0) {
    return false;
  }
  if (axis.kind == AxisKind::kRegular) {
    const auto gives_output = [&](bool ceil_mode) {
      const int64_t travel = value_of(axis.travel(ceil_mode));
      return travel >= 0 && travel / axis.stride + 1 == output;
    };
    return std::max(before, after) < axis.extent() && (gives_output(false) || gives_output(true));
  }
  if (axis.stride != 1 || axis.dilation != 1 || before != 0 || after != 0) return false;
  if (axis.kind == AxisKind::kAdaptive)
    return axis.kernel == 1 && output <= kLargestProduct / input;
  return axis.kernel <= input && output <= input - axis.kernel + 1;
}

}  // namespace

c10::SymInt SymAxis::travel(bool ceil_mode) const {
  if (!ceil_mode) return input + before + (after - extent());
  // The last window may overhang, but must start before the padding that follows the input.
  return input + before + (after - extent() + (stride - 1)).min(-1);
}

void append_axis(EncodedAxes& axes, const SymAxis& axis) {
  axes.append({static_cast<int64_t>(axis.kind), axis.input, axis.output, axis.kernel, axis.stride,
               axis.dilation, axis.before, axis.after});
}

Axes::Axes(const char* op, c10::SymIntArrayRef encoded) {
  TORCH_CHECK(!encoded.empty() && encoded.size() % kAxisFields == 0 &&
                  encoded.size() <= kAxes * kAxisFields,
              op, "(): axes must have ", kAxisFields, " numbers for each of 1 to 3 axes, but got ",
              encoded);
  for (size_t at = 0; at < encoded.size(); at += kAxisFields) {
    const c10::SymIntArrayRef field = encoded.slice(at, kAxisFields);
    const int64_t kind = value_of(field[0]);
    TORCH_CHECK(
        kind >= 0 && kind < static_cast<int64_t>(AxisKind::kCount) && kind == value_of(encoded[0]),
        op, "(): axes must all be of one kind from 0 to 2, but got ", encoded);
    axes_.push_back({static_cast<AxisKind>(kind), field[1], field[2], value_of(field[3]),
                     value_of(field[4]), value_of(field[5]), field[6], field[7]});
    TORCH_CHECK(is_valid(axes_.back()), op, "(): axes describe no pooling: ", field);
  }
}

bool Axes::are_concrete() const {
  return std::all_of(axes_.begin(), axes_.end(), is_concrete);
}

double Axes::kernel_volume() const {
  double volume = 1;
  for (const SymAxis& axis : axes_) volume *= static_cast<double>(axis.kernel);
  return volume;
}

bool Axes::can_record(Winners format) const {
  if (format == Winners::kOffset8) {
    if (axes_[0].kind != AxisKind::kAdaptive) return kernel_volume() <= kMostOffsetTaps;
    return !are_concrete() || offsets_fit(shapes());
  }
  if (format != Winners::kIndex32 || !are_concrete()) return true;
  double plane = 1;
  for (const SymAxis& axis : axes_) plane *= static_cast<double>(value_of(axis.input));
  return plane <= std::numeric_limits<int32_t>::max();
}

Winners Axes::smallest_winners() const {
  const bool knows_windows = are_concrete() || axes_[0].kind != AxisKind::kAdaptive;
  if (knows_windows && can_record(Winners::kOffset8)) return Winners::kOffset8;
  return are_concrete() && can_record(Winners::kIndex32) ? Winners::kIndex32 : Winners::kIndex64;
}

PerAxis<AxisShape<int64_t>> Axes::shapes() const {
  PerAxis<AxisShape<int64_t>> shapes;
  for (int64_t a = 0; a < rank(); ++a) {
    const SymAxis& axis = axes_[a];
    shapes[kAxes - rank() + a] = {
        .kind = axis.kind,
        .input = value_of(axis.input),
        .output = value_of(axis.output),
        .kernel = axis.kernel,
        .stride = axis.stride,
        .dilation = axis.dilation,
        .before = value_of(axis.before),
        .after = value_of(axis.after),
        // torch orders the samples (width, height) in 2d, but (depth, height, width) in 3d.
        .sample_slot = static_cast<uint8_t>(rank() == 2 ? 1 - a : a),
    };
  }
  return shapes;
}

}  // namespace fastpool::ops
