#include "ops/fused_primitives.h"

#include "ops/window_launch.h"

namespace fastpool::ops::primitive {
namespace {

class FusedPooling : public Pooling {
 public:
  FusedPooling(const char* op, const Tensor& source, const Axes& axes, Direction to,
               ChannelsLast channels_last, bool has_norm, int64_t activation)
      : Pooling(op, source, axes, to, Accepts::kFloats, channels_last),
        source_(source),
        has_norm_(has_norm) {
    TORCH_CHECK(activation >= 0 && activation < static_cast<int64_t>(Activation::kCount), op,
                "(): there is no activation ", activation);
    TORCH_CHECK(!has_norm || source.dim() == axes.rank() + 2, op,
                "(): a norm needs a batch and channels, but got shape ", source.sym_sizes());
    for (int64_t a = 0; a < axes.rank(); ++a) {
      TORCH_CHECK(axes[a].dilation == 1, op, "(): windows must not be dilated");
    }
    TORCH_CHECK(source.is_meta() || (has_work() && source.numel() > 0), op,
                "(): no tensor may be empty");
    fusion.activation = static_cast<Activation>(activation);
  }

  // A table has a number for each channel, in one dimension or in some rows.
  Tensor empty_table(std::optional<int64_t> rows = {}) const {
    return Layout().empty(table_sizes(rows),
                          source_.options().dtype(wide_type(source_.scalar_type())));
  }
  void expect_table(const char* name, const Tensor& table, std::optional<int64_t> rows = {}) const {
    expect(name, table, table_sizes(rows), wide_type(source_.scalar_type()));
  }

  const void* numbers(Optional table) {
    return is_given(table) ? aligned(given(table), {}) : nullptr;
  }
  const void* elements_aligned(const Tensor& tensor) { return aligned(tensor, layout()); }

  template <class Run>
  Tensor compute_fused(Winners format, Run run) {
    const auto with_fusion = [&](Problem& problem) {
      if (has_norm_) {
        fusion.batch = source_.size(0);
        fusion.channels = source_.size(1);
        fusion.channels_last = layout().channels_last;
        if (!fusion.channels_last)
          fusion.planes_per_channel = problem.geometry.outer / (fusion.batch * fusion.channels);
      }
      problem.fusion = &fusion;
      run(problem);
      if (!has_norm_) return pool(problem);
      problem.source = elements_aligned(source_);
      backend().kernels().pool(problem, backend());
    };
    return compute(Reduction::kExtreme, format, with_fusion, /*keeps_inner=*/has_norm_);
  }

  Fusion fusion;

 private:
  c10::SymDimVector table_sizes(std::optional<int64_t> rows) const {
    const c10::SymInt channels = has_norm_ ? source_.sym_size(1) : 0;
    return rows ? c10::SymDimVector{*rows, channels} : c10::SymDimVector{channels};
  }

  const void* aligned(const Tensor& tensor, const Layout& wanted) {
    constexpr uintptr_t kAlignment = 16;
    const bool is_ready = wanted.view(tensor).is_dense() &&
                          reinterpret_cast<uintptr_t>(tensor.const_data_ptr()) % kAlignment == 0;
    return held(is_ready ? tensor : wanted.copy(tensor, backend())).const_data_ptr();
  }

  const Tensor& source_;
  bool has_norm_;
};

}  // namespace

FusedResults fused_max(const Tensor& self, Optional weight, Optional bias, Optional mean,
                       Optional variance, Sizes encoded, bool use_batch_stats, double eps,
                       int64_t activation, double negative_slope, bool for_backward,
                       ChannelsLast channels_last) {
  const char* const op = "_fused_max";
  const Axes axes(op, encoded);
  const bool has_norm = use_batch_stats || is_given(mean);
  FusedPooling call(op, self, axes, Direction::kForward, channels_last, has_norm, activation);
  TORCH_CHECK(is_given(mean) == is_given(variance), op, "(): mean and variance go together");
  for (const auto* const table : {&weight, &bias, &mean, &variance}) {
    if (!is_given(*table)) continue;
    TORCH_CHECK(has_norm, op, "(): weight and bias need a norm");
    call.expect_table("each tensor of the norm", given(*table));
  }
  const Winners format = for_backward ? axes.smallest_winners() : Winners::kNone;
  TORCH_CHECK(!for_backward || has_fused_backward(format, has_norm, call.fusion.activation), op,
              "(): these steps have no fused backward");

  const auto kept = [&](bool is_wanted, at::ScalarType type) {
    return is_wanted ? call.empty_result(type) : Layout().empty({0}, self.options().dtype(type));
  };
  const bool keeps_inputs = for_backward && has_norm;
  const Tensor winners = kept(for_backward, winner_type(format));
  const Tensor winning_inputs = kept(keeps_inputs, self.scalar_type());
  Tensor factors = call.empty_table(kFactors);
  Tensor output = call.compute_fused(format, [&](Problem& problem) {
    Fusion& fusion = call.fusion;
    fusion.negative_slope = negative_slope;
    if (for_backward) problem.winners = winners.data_ptr();
    if (keeps_inputs) problem.winning_inputs = winning_inputs.data_ptr();
    if (has_norm) fusion.factors = factors.data_ptr();
    fusion.uses_batch_stats = use_batch_stats;
    fusion.eps = eps;
    fusion.weight = call.numbers(weight);
    fusion.bias = call.numbers(bias);
    fusion.mean = call.numbers(mean);
    fusion.variance = call.numbers(variance);
  });
  return {std::move(output), for_backward ? call.finish(winners) : winners,
          keeps_inputs ? call.finish(winning_inputs) : winning_inputs, std::move(factors)};
}

// Only a second derivative needs `weight` and `eps`.
FusedGradients fused_max_backward(const Tensor& self, const Tensor& input, const Tensor& winners,
                                  const Tensor& winning_inputs, const Tensor& factors,
                                  Sizes encoded, Optional /*weight*/, bool use_batch_stats,
                                  double /*eps*/, int64_t activation, double negative_slope,
                                  ChannelsLast channels_last) {
  const char* const op = "_fused_max_backward";
  const Axes axes(op, encoded);
  FusedPooling call(op, self, axes, Direction::kBackward, channels_last, /*has_norm=*/true,
                    activation);
  call.expect("input", input, call.result_sizes(), self.scalar_type());
  call.expect("winners", winners, self.sym_sizes(), winners.scalar_type());
  call.expect("winning_inputs", winning_inputs, self.sym_sizes(), self.scalar_type());
  call.expect_table("factors", factors, kFactors);
  const Winners format = call.format_of(winners.scalar_type());
  TORCH_CHECK(has_fused_backward(format, /*has_norm=*/true, call.fusion.activation), op,
              "(): winners cannot have dtype ", winners.scalar_type());
  Tensor of_weight = call.empty_table();
  Tensor of_bias = call.empty_table();
  const Tensor batch_terms = call.empty_table(kBatchTerms);
  Tensor of_input = call.compute_fused(format, [&](Problem& problem) {
    // These kernels only read them.
    problem.winners = const_cast<void*>(call.elements_aligned(winners));
    problem.winning_inputs = const_cast<void*>(call.elements_aligned(winning_inputs));
    call.fusion.factors = const_cast<void*>(call.numbers(factors));
    problem.input = call.elements_aligned(input);
    call.fusion.weight_gradient = of_weight.data_ptr();
    call.fusion.bias_gradient = of_bias.data_ptr();
    call.fusion.batch_terms = batch_terms.data_ptr();
    call.fusion.uses_batch_stats = use_batch_stats;
    call.fusion.negative_slope = negative_slope;
  });
  return {std::move(of_input), std::move(of_weight), std::move(of_bias)};
}

}  // namespace fastpool::ops::primitive
