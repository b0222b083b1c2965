// The primitives' schemas, and their one implementation for CPU, CUDA and Meta tensors.
#include "ops/primitives.h"

#include <torch/library.h>

#include "ops/fused_primitives.h"
#include "ops/window_launch.h"

namespace fastpool::ops::primitive {
namespace {

using enum Direction;

Tensor max(const Tensor& self, Sizes encoded, Samples samples, bool smallest,
           ChannelsLast channels_last) {
  const Axes axes("_max", encoded);
  Pooling call("_max", self, axes, kForward, Accepts::kAnyReal, channels_last, samples);
  return call.compute(Reduction::kExtreme, Winners::kNone, [&](Problem& problem) {
    problem.smallest = smallest;
    call.pool(problem);
  });
}

std::tuple<Tensor, Tensor> argmax(const Tensor& self, Sizes encoded, Samples samples, bool smallest,
                                  bool by_magnitude, at::ScalarType type,
                                  ChannelsLast channels_last) {
  const Axes axes("_argmax", encoded);
  Pooling call("_argmax", self, axes, kForward, by_magnitude ? Accepts::kFloats : Accepts::kAnyReal,
               channels_last, samples);
  const Winners format = call.format_of(type);
  const Tensor winners = call.empty_result(type);
  Tensor values = call.compute(Reduction::kExtreme, format, [&](Problem& problem) {
    problem.smallest = smallest;
    problem.by_magnitude = by_magnitude;
    problem.winners = winners.data_ptr();
    call.pool(problem);
  });
  return {std::move(values), call.finish(winners)};
}

template <Direction kTo>
Tensor by_winners(const Tensor& self, const Tensor& winners, Sizes encoded, Samples samples,
                  ChannelsLast channels_last) {
  const char* const op = kTo == kForward ? "_gather" : "_scatter";
  const Axes axes(op, encoded);
  Pooling call(op, self, axes, kTo, Accepts::kFloats, channels_last, samples);
  call.expect("winners", winners, kTo == kForward ? call.result_sizes() : self.sym_sizes(),
              winners.scalar_type());
  return call.compute(Reduction::kExtreme, call.format_of(winners.scalar_type()),
                      [&](Problem& problem) {
                        // These kernels only read them.
                        problem.winners = const_cast<void*>(call.elements(winners));
                        kTo == kForward ? call.gather(problem) : call.pool(problem);
                      });
}

template <Direction kTo>
Tensor sum(const Tensor& self, Sizes encoded, bool count_include_pad,
           std::optional<int64_t> divisor, ChannelsLast channels_last) {
  const char* const op = kTo == kForward ? "_sum" : "_sum_transposed";
  const Axes axes(op, encoded);
  Pooling call(op, self, axes, kTo, kTo == kForward ? Accepts::kFloatsAndInt64 : Accepts::kFloats,
               channels_last);
  TORCH_CHECK(divisor != 0, op, "(): divisor must not be zero");
  constexpr double kLargestExact = 1ULL << 53;
  const double largest = divisor ? std::abs(static_cast<double>(*divisor)) : axes.kernel_volume();
  TORCH_CHECK(self.is_floating_point() || largest < kLargestExact, op,
              "(): an integer average needs a divisor below 2^53, but got ", largest);
  return call.compute(Reduction::kSum, Winners::kNone, [&](Problem& problem) {
    const Counted counted = count_include_pad ? Counted::kPaddedTaps : Counted::kRealTaps;
    problem.divisor = divisor ? Divisor::fixed(static_cast<double>(*divisor))
                              : Divisor::counting(counted, problem.geometry);
    call.pool(problem);
  });
}

template <class Complete>
Tensor compute_lp(const char* op, Pooling& call, const Axes& axes, double power,
                  Complete complete) {
  TORCH_CHECK_VALUE(std::isfinite(power) && power != 0, op,
                    "(): power must be finite and not zero, but got ", power);
  TORCH_CHECK(axes[0].kind == AxisKind::kRegular, op, "(): axes must be regular");
  return call.compute(Reduction::kLp, Winners::kNone, [&](Problem& problem) {
    problem.power = power;
    problem.divisor = Divisor::counting(Counted::kPaddedTapsUnlessEmpty, problem.geometry);
    complete(problem);
    call.pool(problem);
  });
}

Tensor lp(const Tensor& self, Sizes encoded, double power, ChannelsLast channels_last) {
  const Axes axes("_lp", encoded);
  Pooling call("_lp", self, axes, kForward, Accepts::kFloats, channels_last);
  return compute_lp("_lp", call, axes, power, [](Problem& /*problem*/) {});
}

// The norms are for the backward: unlike the result, they are not rounded to half precision, and no
// caller changes them in place.
std::tuple<Tensor, Tensor> lp_with_norms(const Tensor& self, Sizes encoded, double power,
                                         ChannelsLast channels_last) {
  const Axes axes("_lp_with_norms", encoded);
  Pooling call("_lp_with_norms", self, axes, kForward, Accepts::kFloats, channels_last);
  Tensor norms = call.empty_result(wide_type(self.scalar_type()));
  if (call.has_work() && self.numel() == 0) norms.zero_();
  Tensor result = compute_lp("_lp_with_norms", call, axes, power,
                             [&](Problem& problem) { problem.norms = norms.data_ptr(); });
  return {std::move(result), call.finish(norms)};
}

// `output` is either result of `_lp_with_norms`.
Tensor lp_backward(const Tensor& self, const Tensor& input, const Tensor& output, Sizes encoded,
                   double power, ChannelsLast channels_last) {
  const Axes axes("_lp_backward", encoded);
  Pooling call("_lp_backward", self, axes, kBackward, Accepts::kFloats, channels_last);
  call.expect("input", input, call.result_sizes(), self.scalar_type());
  const at::ScalarType wide = wide_type(self.scalar_type());
  const bool is_wide = output.scalar_type() == wide;
  call.expect("output", output, self.sym_sizes(), is_wide ? wide : self.scalar_type());
  return compute_lp("_lp_backward", call, axes, power, [&](Problem& problem) {
    problem.input = call.elements(input);
    // This kernel only reads them.
    problem.norms = const_cast<void*>(call.elements(is_wide ? output : output.to(wide)));
  });
}

// `size` is the spatial size of the result, either way.
template <Direction kTo>
Tensor unpool(const Tensor& self, const Tensor& indices, Sizes size, ChannelsLast channels_last) {
  const char* const op = kTo == kForward ? "max_unpool" : "_unpool_transposed";
  Launch call(op, self, Accepts::kFloats, size, channels_last);
  call.expect("indices", indices, kTo == kForward ? self.sym_sizes() : call.result_sizes(),
              at::kLong);
  Tensor result = call.empty_result(self.scalar_type());
  if (self.is_meta()) return result;
  if (indices.numel() == 0) return result.zero_();
  const Tensor& unpooled = kTo == kForward ? result : self;
  TORCH_CHECK(unpooled.numel() > 0, op, "(): no index fits the shape ", unpooled.sizes());

  const int64_t outer = call.layout().outer(self);
  const int64_t inner = call.layout().inner(self);
  Unpooling problem{
      .outer = outer,
      .inner = inner,
      .pooled = indices.numel() / (outer * inner),
      .unpooled = unpooled.numel() / (outer * inner),
      .direction = kTo,
      .dtype = call.dtype(),
      .source = call.elements(self),
      .result = result.data_ptr(),
      .indices = static_cast<const int64_t*>(call.elements(indices)),
  };
  const auto rank = static_cast<int64_t>(size.size());
  std::copy_n(indices.sizes().rbegin(), rank, problem.pooled_sizes.rbegin());
  std::copy_n(unpooled.sizes().rbegin(), rank, problem.unpooled_sizes.rbegin());
  const int64_t* const refused = call.backend().kernels().unpool(problem, call.backend());
  TORCH_CHECK(refused == nullptr, op, "(): indices must lie in a plane of ", problem.unpooled,
              " elements, but got ", *refused);
  return call.finish(result);
}

template <class Signature>
c10::TypedOperatorHandle<Signature> find(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Signature>();
}

}  // namespace

const Handles& handles() {
  static const Handles found{
      find<Max>("fastpool::_max"),
      find<ArgMax>("fastpool::_argmax"),
      find<ByWinners>("fastpool::_gather"),
      find<ByWinners>("fastpool::_scatter"),
      find<Sum>("fastpool::_sum"),
      find<Sum>("fastpool::_sum_transposed"),
      find<Lp>("fastpool::_lp"),
      find<LpWithNorms>("fastpool::_lp_with_norms"),
      find<LpBackward>("fastpool::_lp_backward"),
      find<Unpool>("fastpool::_unpool"),
      find<Unpool>("fastpool::_unpool_transposed"),
      find<FusedMax>("fastpool::_fused_max"),
      find<FusedMaxBackward>("fastpool::_fused_max_backward"),
  };
  return found;
}

TORCH_LIBRARY_FRAGMENT(fastpool, library) {
  const auto define = [&](const std::string& name, const std::string& arguments, auto* kernel,
                          const std::string& returns = "Tensor") {
    // The kernels take any strides, so a compiler is free to choose them.
    library.def(
        (name + "(Tensor self, " + arguments + ", bool? channels_last) -> " + returns).c_str(),
        {at::Tag::pt2_compliant_tag, at::Tag::flexible_layout});
    for (const auto key : {c10::DispatchKey::CPU, c10::DispatchKey::CUDA, c10::DispatchKey::Meta}) {
      library.impl(name.c_str(), torch::dispatch(key, kernel));
    }
  };
  const std::string windows = "SymInt[] axes, Tensor? samples";
  const std::string average = "SymInt[] axes, bool count_include_pad, int? divisor";
  define("_max", windows + ", bool smallest", &max);
  define("_argmax", windows + ", bool smallest, bool by_magnitude, ScalarType winner_type", &argmax,
         "(Tensor, Tensor)");
  define("_gather", "Tensor winners, " + windows, &by_winners<kForward>);
  define("_scatter", "Tensor winners, " + windows, &by_winners<kBackward>);
  define("_sum", average, &sum<kForward>);
  define("_sum_transposed", average, &sum<kBackward>);
  define("_lp", "SymInt[] axes, float power", &lp);
  define("_lp_with_norms", "SymInt[] axes, float power", &lp_with_norms, "(Tensor, Tensor)");
  define("_lp_backward", "Tensor input, Tensor output, SymInt[] axes, float power", &lp_backward);
  define("_unpool", "Tensor indices, SymInt[] size", &unpool<kForward>);
  define("_unpool_transposed", "Tensor indices, SymInt[] size", &unpool<kBackward>);
  const std::string steps = "bool use_batch_stats, float eps, int activation, float negative_slope";
  define("_fused_max",
         "Tensor? weight, Tensor? bias, Tensor? mean, Tensor? variance, SymInt[] axes, " + steps +
             ", bool for_backward",
         &fused_max, "(Tensor, Tensor, Tensor, Tensor)");
  define("_fused_max_backward",
         "Tensor input, Tensor winners, Tensor winning_inputs, Tensor factors, SymInt[] axes, "
         "Tensor? weight, " +
             steps,
         &fused_max_backward, "(Tensor, Tensor, Tensor)");
}

}  // namespace fastpool::ops::primitive
