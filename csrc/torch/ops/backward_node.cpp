#include "ops/backward_node.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/functions/utils.h>
#include <torch/csrc/autograd/saved_variable.h>
#include <torch/csrc/dynamo/compiled_autograd.h>

#include "ops/launch.h"

namespace fastpool::ops {
namespace {

using torch::autograd::SavedVariable;
using torch::autograd::variable_list;
namespace compiled = torch::dynamo::autograd;

constexpr const char* kName = "FastpoolBackward";

// A call without its tensors and sizes, which compiled autograd replaces with its own.
struct Recipe {
  c10::OperatorHandle op;
  size_t tensors_before_sizes;
  c10::SmallVector<c10::IValue, 3> constants;

  variable_list run(const at::Tensor& gradient, const variable_list& tensors,
                    c10::IValue sizes) const {
    if (!gradient.defined()) return variable_list(op.schema().returns().size());
    // A backward that is itself differentiated reads these with torch's ops, which do not check.
    check_storage(kName, "the gradient", gradient);
    for (const at::Tensor& tensor : tensors) check_storage(kName, "a saved tensor", tensor);
    torch::jit::Stack stack;
    stack.reserve(2 + tensors.size() + constants.size());
    const auto split = tensors.begin() + static_cast<ptrdiff_t>(tensors_before_sizes);
    stack.emplace_back(gradient);
    stack.insert(stack.end(), tensors.begin(), split);
    stack.push_back(std::move(sizes));
    stack.insert(stack.end(), split, tensors.end());
    stack.insert(stack.end(), constants.begin(), constants.end());
    op.callBoxed(stack);
    variable_list results;
    for (c10::IValue& result : stack) results.push_back(std::move(result).toTensor());
    return results;
  }
};

class PoolingBackward final : public torch::autograd::Node {
 public:
  explicit PoolingBackward(const BackwardCall& call)
      : recipe_{call.op, call.tensors.size(), {}}, sizes_(call.sizes.vec()) {}

  // No op saves its own output, which a user may change in place.
  void save(const BackwardCall& call) {
    const auto save_tensor = [&](const at::Tensor& tensor) {
      saved_.emplace_back(tensor, /*is_output=*/false);
    };
    std::for_each(call.tensors.begin(), call.tensors.end(), save_tensor);
    for (const c10::IValue& value : call.rest) {
      value.isTensor() ? save_tensor(value.toTensor()) : recipe_.constants.push_back(value);
    }
  }

  std::string name() const override { return kName; }

  variable_list apply(variable_list&& gradients) override {
    const std::scoped_lock lock(mutex_);
    if (!task_should_compute_output({{0, num_outputs()}})) return variable_list(num_outputs());
    return recipe_.run(gradients[0], unpack(), sizes_);
  }

  void release_variables() override {
    const std::scoped_lock lock(mutex_);
    for (SavedVariable& variable : saved_) variable.reset_data();
  }

  void compiled_args(compiled::CompiledNodeArgs& args) const override {
    args.collect(recipe_.op.operator_name().name);
    for (const SavedVariable& variable : saved_) args.collect(variable, /*is_output=*/false);
    args.collect(sizes_);
    for (const c10::IValue& constant : recipe_.constants) args.collect(c10::str(constant));
  }

  variable_list apply_with_saved(const variable_list& gradients,
                                 compiled::SwapSavedVariables& swap) override {
    swap.before(saved_);
    swap.before(sizes_);
    const auto& compiler = compiled::getPyCompilerInterface();
    const std::string function = compiler->bind_function(
        swap.get_py_compiler(), name(),
        [recipe = recipe_](const variable_list& inputs,
                           const torch::autograd::ivalue_list& packed) {
          return recipe.run(inputs[0], packed[0].toTensorVector(), packed[1]);
        },
        {c10::ListType::ofTensors(), c10::ListType::create(c10::SymIntType::get())},
        /*is_custom_function=*/true, /*is_traceable=*/true);
    using Metadata = std::vector<std::optional<torch::autograd::InputMetadata>>;
    variable_list result = compiler->call_function(
        swap.get_py_compiler(), "apply_functional", function, gradients, {unpack(), sizes_},
        compiled::IValuePacker<Metadata>::pack(compiled::get_input_metadata(next_edges())));
    swap.after(saved_);
    swap.after(sizes_);
    return result;
  }

 private:
  variable_list unpack() {
    variable_list tensors;
    for (const SavedVariable& variable : saved_) tensors.push_back(variable.unpack(getptr()));
    return tensors;
  }

  Recipe recipe_;
  std::vector<c10::SymInt> sizes_;
  std::vector<SavedVariable> saved_;
};

// Releases of torch differ in the pointer that holds a node.
template <class Node, class... Arguments>
auto make_node(const Arguments&... arguments) {
  if constexpr (std::is_base_of_v<c10::intrusive_ptr_target, Node>) {
    return c10::make_intrusive<Node>(arguments...);
  } else {
    return std::shared_ptr<Node>(new Node(arguments...), [](Node* node) { deleteNode(node); });
  }
}

}  // namespace

void record_backward(at::TensorList inputs, const at::Tensor& output, const BackwardCall& call) {
  const auto node = make_node<PoolingBackward>(call);
  node->set_next_edges(torch::autograd::collect_next_edges(inputs));
  torch::autograd::set_history(output, node);
  node->save(call);
}

}  // namespace fastpool::ops
