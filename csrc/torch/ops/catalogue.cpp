#include "ops/catalogue.h"

#include "ops/fused.h"

namespace fastpool::ops {
namespace {

// The ops of one rank.
class Lister {
 public:
  Lister(std::vector<PublicOp>& ops, int64_t rank)
      : ops_(ops),
        rank_(rank),
        suffix_(c10::str(rank, "d")),
        ints_(c10::str("int[", rank, "] ")),
        sizes_(c10::str("SymInt[", rank, "] output_size")),
        window_(ints_ + "kernel_size, " + ints_ + "stride=[], "),
        dilation_(ints_ + "dilation=1") {}

  void list() {
    for (const bool smallest : {false, true}) list_extremes(smallest);
    list_sums();
    list_unpooling();
    if (rank_ > 1) list_fractional();
    list_fused();
  }

 private:
  PublicOp op(const std::string& family, decltype(PublicOp::run) run, Accepts accepts) const {
    const std::string name = family + suffix_;
    return {.name = name,
            .rank = rank_,
            .run = run,
            .accepts = accepts,
            .aten_name = name,
            .float32_on_cpu = rank_ == 3};
  }

  void add(PublicOp op, const std::string& arguments, const std::string& overload = "") {
    op.arguments = arguments;
    op.overload = overload;
    ops_.push_back(std::move(op));
  }

  // TorchScript has no type for "any form of padding", so each form is an overload.
  void add_paddings(const PublicOp& op, const std::string& before, const std::string& after,
                    const std::string& plain_overload = "") {
    add(op, before + ints_ + "padding=0, " + after, plain_overload);
    add(op, before + "str padding=\"valid\", " + after, "mode");
    add(op, before + ints_ + "padding=0, " + after + ", " + ints_ + "padding_after=[]", "per_side");
  }

  // aten's op of this name always makes indices; `_values` is the one that does not.
  void add_with_and_without_indices(PublicOp op, const std::string& aten_arguments,
                                    const std::string& arguments) {
    const std::string name = op.name;
    op.wanted.indices = true;
    add(op, aten_arguments);
    op.name = name + "_with_indices";
    add(op, arguments);
    op.name = name + "_values";
    op.wanted.indices = false;
    add(op, arguments);
  }

  void list_extremes(bool smallest) {
    const auto extreme = [&](const std::string& prefix, decltype(PublicOp::run) run) {
      PublicOp result = op(prefix + (smallest ? "min_pool" : "max_pool"), run, Accepts::kAnyReal);
      result.wanted.smallest = smallest;
      if (smallest) result.aten_name.clear();
      return result;
    };
    PublicOp regular = extreme("", extreme_pool);
    add_paddings(regular, window_, dilation_ + ", bool ceil_mode=False");
    regular.name += "_with_indices";
    if (!smallest) regular.aten_name = regular.name;
    regular.wanted.indices = true;
    regular.float32_on_cpu = false;
    add_paddings(regular, window_, dilation_ + ", bool ceil_mode=False");
    add_with_and_without_indices(extreme("adaptive_", adaptive_extreme_pool), ints_ + "output_size",
                                 sizes_);
  }

  void list_sums() {
    const PublicOp average = op("avg_pool", avg_pool, Accepts::kFloatsAndInt64);
    std::string options = "bool ceil_mode=False, bool count_include_pad=True";
    if (rank_ > 1) options += ", int? divisor_override=None";
    add(average, window_ + ints_ + "padding=0, " + options);
    add_paddings(average, window_, options + ", " + dilation_, "dilated");
    add(op("adaptive_avg_pool", adaptive_avg_pool, Accepts::kFloats),
        rank_ == 1 ? ints_ + "output_size" : sizes_);

    PublicOp sum = op("sum_pool", sum_pool, Accepts::kFloatsAndInt64);
    sum.aten_name.clear();
    add_paddings(sum, window_, dilation_ + ", bool ceil_mode=False");

    PublicOp lp = op("lp_pool", lp_pool, Accepts::kFloats);
    lp.aten_name = average.name;
    lp.float32_on_cuda = true;  // torch's begins with `pow`
    add_paddings(lp, "float norm_type, " + window_ + "bool ceil_mode=False, ", dilation_);
  }

  void list_unpooling() {
    PublicOp unpool = op("max_unpool", max_unpool, Accepts::kFloats);
    unpool.float32_on_cpu = true;
    unpool.aten_name = rank_ == 3 ? "max_unpool3d" : "max_unpool2d";
    const std::string steps = ints_ + "stride, " + ints_ + "padding";
    add(unpool, "Tensor indices, " + sizes_ + (rank_ == 3 ? ", " + steps : ""));
    add(unpool, "Tensor indices, " + ints_ + "kernel_size, " + steps + ", SymInt[]? output_size",
        "from_window");
  }

  void list_fractional() {
    PublicOp fractional = op("fractional_max_pool", fractional_max_pool, Accepts::kFloats);
    fractional.float32_on_cpu = true;
    const auto arguments = [&](const std::string& output_size) {
      return ints_ + "kernel_size, " + output_size + ", Tensor random_samples";
    };
    add_with_and_without_indices(fractional, arguments(ints_ + "output_size"), arguments(sizes_));
  }

  void list_fused() {
    const auto fused = [&](const std::string& family) {
      PublicOp result = op(family, fused_max_pool, Accepts::kFloats);
      result.aten_name.clear();
      result.takes_any_tensor = true;
      result.float32_on_cpu = false;  // only the pooling's result is, and not the norm's input
      return result;
    };
    const std::string steps =
        ", Tensor(a!)? running_mean=None, Tensor(b!)? running_var=None, Tensor? weight=None, "
        "Tensor? bias=None, bool use_batch_stats=False, float momentum=0.1, float eps=1e-05, "
        "str activation=\"relu\", float negative_slope=0.01";
    add_paddings(fused("fused_max_pool"), window_, dilation_ + ", bool ceil_mode=False" + steps);
    add(fused("fused_adaptive_max_pool"), sizes_ + steps);
  }

  std::vector<PublicOp>& ops_;
  int64_t rank_;
  std::string suffix_, ints_, sizes_, window_, dilation_;
};

}  // namespace

std::string PublicOp::schema() const {
  return full_name() + "(Tensor self, " + arguments + ") -> " +
         (wanted.indices ? "(Tensor, Tensor)" : "Tensor");
}

void PublicOp::leave_on(torch::jit::Stack& stack, size_t argument_count, Pooled pooled) const {
  torch::jit::drop(stack, argument_count);
  stack.emplace_back(std::move(pooled.values));
  if (wanted.indices) stack.emplace_back(std::move(pooled.indices));
}

const std::vector<PublicOp>& catalogue() {
  static const std::vector<PublicOp> ops = [] {
    std::vector<PublicOp> listed;
    for (int64_t rank = 1; rank <= kAxes; ++rank) Lister(listed, rank).list();
    return listed;
  }();
  return ops;
}

}  // namespace fastpool::ops
