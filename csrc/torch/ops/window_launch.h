// A launch over windows: what every primitive but unpooling shares.
#pragma once

#include "ops/launch.h"
#include "ops/primitives.h"

namespace fastpool::ops::primitive {

inline c10::SymDimVector spatial_sizes(const Axes& axes, bool of_output) {
  c10::SymDimVector sizes;
  for (int64_t a = 0; a < axes.rank(); ++a)
    sizes.push_back(of_output ? axes[a].output : axes[a].input);
  return sizes;
}

class Pooling : public Launch {
 public:
  Pooling(const char* op, const Tensor& source, const Axes& axes, Direction to, Accepts kinds,
          ChannelsLast channels_last, Samples samples = std::nullopt)
      : Launch(op, source, kinds, spatial_sizes(axes, to == Direction::kForward), channels_last),
        op_(op),
        source_(source),
        axes_(axes),
        to_(to) {
    c10::SymDimVector sizes(result_sizes().begin(), result_sizes().end() - axes.rank());
    const size_t leading = sizes.size();
    sizes.append(spatial_sizes(axes, to == Direction::kBackward));
    expect("self", source, sizes, source.scalar_type());

    TORCH_CHECK((samples && samples->defined()) == axes.are_fractional(), op,
                "(): samples go with fractional axes, and with no others");
    if (!axes.are_fractional()) {
      // Converting an output moves fewer bytes than converting the input would.
      if (to == Direction::kForward && !source.is_meta())
        compute_in(lies_channels_last(source, axes.rank()));
      return;
    }
    sizes.resize(leading);
    sizes.emplace_back(axes.rank());
    expect("samples", *samples, sizes, source.scalar_type());
    samples_ = *samples;
    compute_in(/*channels_last=*/false);
  }

  Winners format_of(at::ScalarType type) const {
    for (const Winners format : {Winners::kOffset8, Winners::kIndex32, Winners::kIndex64}) {
      if (winner_type(format) == type && axes_.can_record(format)) return format;
    }
    TORCH_CHECK(false, op_, "(): the winners of these windows cannot have dtype ", type);
  }

  // Makes the result, and has `run(problem)` fill it if there is anything to compute.
  template <class Run>
  Tensor compute(Reduction reduction, Winners format, Run run, bool keeps_inner = false) {
    Tensor result = empty_result(source_.scalar_type());
    if (!has_work()) return result;
    if (source_.numel() == 0) return finish(result.zero_());
    auto shapes = axes_.shapes();
    const bool samples_are_double = source_.scalar_type() == at::kDouble;
    for (auto& shape : shapes) shape.samples_are_double = samples_are_double;
    is_dense_ = layout().view(source_).is_dense();
    if (!is_dense_) layout().mark_gaps(source_, shapes);
    Problem problem{
        .geometry = simplest_geometry(layout().outer(result), layout().inner(result), shapes,
                                      format, keeps_inner),
        .direction = to_,
        .reduction = reduction,
        .dtype = dtype(),
        .result = result.data_ptr(),
        .winner_format = format,
    };
    problem.sample_outer = ceil_div(problem.geometry.outer, batch_size());
    if (samples_.defined()) {
      const Tensor samples = samples_.to(samples_are_double ? at::kDouble : at::kFloat);
      problem.geometry.samples = static_cast<const uint8_t*>(elements(samples));
      problem.geometry.sample_bytes = static_cast<int>(axes_.rank() * samples.element_size());
    }
    run(problem);
    return finish(result);
  }

  void pool(Problem& problem) {
    std::optional<Strides> strides;
    problem.source = source_.const_data_ptr();
    if (!is_dense_) {
      const Tensor& source = held(layout().with_dense_rows(source_, backend()));
      const View view = layout().view(source);
      // Only a whole copy can transpose in squares, which is what makes it fast.
      // And a tile that is copied would take with it all that lies between dilated taps.
      const bool is_sparse = problem.geometry.any_axis(
          [](const auto& axis) { return axis.dilation > kMostStagedDilation; });
      // The gradient of long windows is too small to be worth reading where it lies.
      const bool is_small =
          to_ == Direction::kBackward && problem.geometry.input_plane() / kFewestInputsPerCopied >=
                                             problem.geometry.output_plane();
      if (!view.needs_transposing() && !((is_sparse || is_small) && source.is_cpu()))
        strides = Strides::of(view, problem.geometry, to_);
      problem.source = strides ? source.const_data_ptr() : elements(source);
      problem.strides = strides ? &*strides : nullptr;
    }
    backend().kernels().pool(problem, backend());
  }

  void gather(Problem& problem) {
    problem.source = elements(source_);
    backend().kernels().gather(problem, backend());
  }

 private:
  // Every dimension before the channels counts, as vmap adds its own there.
  int64_t batch_size() const {
    const int64_t dims = std::max<int64_t>(source_.dim() - axes_.rank() - 1, 0);
    return c10::multiply_integers(source_.sizes().slice(0, dims));
  }

  static constexpr int64_t kMostStagedDilation = 8;
  static constexpr int64_t kFewestInputsPerCopied = 10;

  const char* op_;
  const Tensor& source_;
  const Axes& axes_;
  Direction to_;
  Tensor samples_;
  bool is_dense_ = true;
};

}  // namespace fastpool::ops::primitive
