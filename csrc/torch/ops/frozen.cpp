// `torch.jit.optimize_for_inference` keeps the activations of a CPU network in mkldnn's layout from
// one convolution to the next, and would convert them out and back around each op of ours. That
// costs more than our kernels gain, so such a graph gets torch's pooling first.
#include <ATen/Context.h>
#include <torch/csrc/jit/ir/constants.h>
#include <torch/csrc/jit/passes/frozen_conv_add_relu_fusion.h>

#include "ops/fallback.h"

namespace fastpool::ops {
namespace {

namespace jit = torch::jit;

void collect_nodes(jit::Block* block, std::vector<jit::Node*>& nodes) {
  for (jit::Node* const node : block->nodes()) {
    nodes.push_back(node);
    for (jit::Block* const inner : node->blocks()) collect_nodes(inner, nodes);
  }
}

bool will_run_in_mkldnn(const jit::Node* node) {
  if (node->kind() != jit::aten::conv2d && node->kind() != jit::aten::conv3d) return false;
  const auto weight = jit::constant_as<at::Tensor>(node->input(1));
  return weight && weight->is_cpu() && weight->scalar_type() == at::kFloat;
}

const PublicOp* pooling_that_mkldnn_has(const jit::Node* node) {
  const c10::FunctionSchema* const schema = node->maybeSchema();
  if (schema == nullptr) return nullptr;
  for (const PublicOp& op : catalogue()) {
    if (schema->name() != "fastpool::" + op.name || schema->overload_name() != op.overload)
      continue;
    const bool has_it = op.run == extreme_pool || op.run == avg_pool || op.run == adaptive_avg_pool;
    return has_it && op.rank > 1 && !op.wanted.indices ? &op : nullptr;
  }
  return nullptr;
}

void hand_to_torch(jit::Node* node, const PublicOp& op) {
  jit::Stack arguments{at::Tensor()};
  for (const jit::Value* const input : node->inputs().slice(1)) {
    const auto constant = jit::toIValue(input);
    if (!constant) return;
    arguments.push_back(*constant);
  }
  const Positions positions(node->schema());
  const Call call(op.name.c_str(), op.rank, positions, arguments);
  if (!torch_can_run(op, call)) return;

  const jit::WithInsertPoint before(node);
  std::vector<jit::NamedValue> inputs{node->input(0)};
  const c10::OperatorHandle theirs = aten_op(op.aten_name);
  const jit::Stack stack = arguments_for(theirs, call);
  inputs.insert(inputs.end(), stack.begin() + 1, stack.end());
  node->output()->replaceAllUsesWith(
      node->owningGraph()->insert(c10::Symbol::aten(op.aten_name), inputs));
  node->destroy();
}

void hand_poolings_to_torch(jit::Graph& graph) {
  std::vector<jit::Node*> nodes;
  collect_nodes(graph.block(), nodes);
  if (!at::globalContext().userEnabledMkldnn() || std::ranges::none_of(nodes, will_run_in_mkldnn)) {
    return;
  }
  for (jit::Node* const node : nodes) {
    if (const PublicOp* const op = pooling_that_mkldnn_has(node)) hand_to_torch(node, *op);
  }
}

// The first pass of `optimize_for_inference` is a hook, which torch's CUDA library fills.
[[maybe_unused]] const bool kRegistered = [] {
  auto& hook = jit::getFuseFrozenConvAddReluImpl();
  hook = [torchs = hook](std::shared_ptr<jit::Graph>& graph) {
    hand_poolings_to_torch(*graph);
    if (torchs) torchs(graph);
  };
  return true;
}();

}  // namespace
}  // namespace fastpool::ops
