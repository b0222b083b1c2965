#include "ops/arguments.h"

namespace fastpool::ops {
namespace {

using enum Argument;

constexpr std::array<std::string_view, static_cast<size_t>(kCount)> kNames{"kernel_size",
                                                                           "stride",
                                                                           "padding",
                                                                           "padding_after",
                                                                           "dilation",
                                                                           "ceil_mode",
                                                                           "count_include_pad",
                                                                           "divisor_override",
                                                                           "output_size",
                                                                           "norm_type",
                                                                           "random_samples",
                                                                           "indices",
                                                                           "running_mean",
                                                                           "running_var",
                                                                           "weight",
                                                                           "bias",
                                                                           "use_batch_stats",
                                                                           "momentum",
                                                                           "eps",
                                                                           "activation",
                                                                           "negative_slope"};

std::string_view name_of(Argument argument) {
  return kNames[static_cast<size_t>(argument)];
}

// As TensorFlow: ceil(input / stride) windows, and the odd pad at the end.
void pad_to_same(SymAxis& axis) {
  const c10::SymInt last_start = (axis.input - 1) / axis.stride * axis.stride;
  const c10::SymInt total = axis.stride == 1 ? c10::SymInt(axis.extent() - 1)
                                             : (last_start + axis.extent() - axis.input).max(0);
  axis.before = total / 2;
  axis.after = total - axis.before;
}

}  // namespace

Positions::Positions(const c10::FunctionSchema& schema)
    : self_(schema.argumentIndexWithName("self").value_or(0)) {
  for (size_t i = 0; i < kNames.size(); ++i) {
    positions_[i] = schema.argumentIndexWithName(kNames[i]).value_or(0);
  }
}

const c10::IValue* Call::find(std::string_view name) const {
  if (name == "self") return &values_[positions_.self()];
  const auto argument =
      static_cast<Argument>(std::find(kNames.begin(), kNames.end(), name) - kNames.begin());
  return argument != kCount && has(argument) ? &(*this)[argument] : nullptr;
}

SizePerAxis Call::sizes(Argument argument, int64_t least) const {
  const c10::IValue& value = (*this)[argument];
  const c10::ArrayRef<c10::IValue> list = value.toListRef();
  TORCH_CHECK(list.size() == 1 || list.size() == static_cast<size_t>(rank_), op_,
              "(): ", name_of(argument), " must be one int, or one for each of the ", rank_,
              " axes, but got ", value);
  SizePerAxis sizes;
  for (int64_t a = 0; a < rank_; ++a) {
    const c10::IValue& item = list[list.size() == 1 ? 0 : a];
    TORCH_CHECK(!item.isInt() || item.toInt() >= least, op_, "(): ", name_of(argument),
                " must be at least ", least, ", but got ", value);
    sizes.push_back(item.toSymInt());
  }
  return sizes;
}

PerAxis<int64_t> Call::steps(Argument argument, int64_t least) const {
  PerAxis<int64_t> steps{least, least, least};
  if (!has(argument)) return steps;
  const SizePerAxis given = sizes(argument, least);
  for (int64_t a = 0; a < rank_; ++a) {
    steps[a] = value_of(given[a]);
    TORCH_CHECK(steps[a] <= kLargestArgument, op_, "(): ", name_of(argument), " must be at most ",
                kLargestArgument, ", but got ", (*this)[argument]);
  }
  return steps;
}

PerAxis<int64_t> Call::strides() const {
  return steps((*this)[kStride].toListRef().empty() ? kKernelSize : kStride, 1);
}

std::optional<int64_t> Call::divisor() const {
  return has(kDivisorOverride) ? (*this)[kDivisorOverride].toOptional<int64_t>() : std::nullopt;
}

void Call::check_input(bool allow_no_channels) const {
  const int64_t dims = input().dim();
  TORCH_CHECK(dims == rank_ + 1 || dims == rank_ + 2, op_, "(): input must have ", rank_ + 1,
              " or ", rank_ + 2, " dimensions, but got shape ", input().sym_sizes());
  for (int64_t axis = allow_no_channels ? 0 : -1; axis < rank_; ++axis) {
    TORCH_SYM_CHECK(input_size(axis).sym_gt(0), op_,
                    "(): only the batch of input may be empty, but got shape ",
                    input().sym_sizes());
  }
}

void Call::read_padding(c10::SmallVectorImpl<SymAxis>& axes, bool ceil_mode) const {
  const c10::IValue& padding = (*this)[kPadding];
  if (padding.isString()) {
    const std::string& mode = padding.toStringRef();
    TORCH_CHECK(mode == "same" || mode == "valid", op_,
                "(): padding must be 'same' or 'valid', but got '", mode, "'");
    TORCH_CHECK(!ceil_mode, op_, "(): ceil_mode=True cannot go with padding='", mode, "'");
    if (mode == "same") std::for_each(axes.begin(), axes.end(), pad_to_same);
    return;
  }
  const auto read_side = [&](Argument argument, c10::SymInt SymAxis::* side) {
    const PerAxis<int64_t> pads = steps(argument, 0);
    for (int64_t a = 0; a < rank_; ++a) {
      TORCH_CHECK(pads[a] < axes[a].extent(), op_, "(): padding must be from 0 to ",
                  axes[a].extent() - 1, ", one less than the dilated kernel, but got ",
                  (*this)[argument]);
      axes[a].*side = pads[a];
    }
  };
  const bool per_side = has(kPaddingAfter) && !(*this)[kPaddingAfter].toListRef().empty();
  read_side(kPadding, &SymAxis::before);
  read_side(per_side ? kPaddingAfter : kPadding, &SymAxis::after);
}

EncodedAxes Call::regular_axes() const {
  const PerAxis<int64_t> kernel = steps(kKernelSize, 1);
  const PerAxis<int64_t> stride = strides();
  const PerAxis<int64_t> dilation = steps(kDilation, 1);
  const bool ceil_mode = (*this)[kCeilMode].toBool();
  check_input();
  c10::SmallVector<SymAxis, kAxes> axes;
  for (int64_t a = 0; a < rank_; ++a) {
    axes.push_back({.input = input_size(a),
                    .kernel = kernel[a],
                    .stride = stride[a],
                    .dilation = dilation[a]});
  }
  read_padding(axes, ceil_mode);
  EncodedAxes encoded;
  for (SymAxis& axis : axes) {
    const c10::SymInt travel = axis.travel(ceil_mode);
    TORCH_SYM_CHECK(travel.sym_ge(0), op_, "(): kernel_size ", (*this)[kKernelSize], " spans ",
                    axis.extent(), " elements, too many for input of shape ", input().sym_sizes(),
                    " with padding ", (*this)[kPadding]);
    axis.output = travel / axis.stride + 1;
    append_axis(encoded, axis);
  }
  return encoded;
}

EncodedAxes Call::adaptive_axes(c10::SymIntArrayRef output) const {
  EncodedAxes encoded;
  for (int64_t a = 0; a < rank_; ++a) {
    const c10::SymInt input = input_size(a);
    TORCH_CHECK(
        input.is_symbolic() || output[a].is_symbolic() || output[a] <= kLargestProduct / input, op_,
        "(): output_size ", output, " is too large");
    append_axis(encoded, {.kind = AxisKind::kAdaptive, .input = input, .output = output[a]});
  }
  return encoded;
}

EncodedAxes Call::fractional_axes() const {
  const PerAxis<int64_t> kernel = steps(kKernelSize, 1);
  const SizePerAxis output = sizes(kOutputSize, 0);
  check_input();
  EncodedAxes encoded;
  for (int64_t a = 0; a < rank_; ++a) {
    TORCH_SYM_CHECK(output[a].max(1).sym_le(input_size(a) - (kernel[a] - 1)), op_,
                    "(): kernel_size ", (*this)[kKernelSize], " and output_size ",
                    (*this)[kOutputSize], " are too large for input of shape ",
                    input().sym_sizes());
    append_axis(encoded, {AxisKind::kFractional, input_size(a), output[a], kernel[a]});
  }
  return encoded;
}

}  // namespace fastpool::ops
