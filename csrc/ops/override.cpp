#include "ops/override.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "ops/fallback.h"

namespace fastpool::ops {
namespace {

using c10::DispatchKey;

// The backend keys catch calls that skip autograd, as in inference mode.
constexpr std::array kKeys{DispatchKey::AutogradCPU, DispatchKey::CPU, DispatchKey::AutogradCUDA,
                           DispatchKey::CUDA};

struct Replacement {
  c10::OperatorHandle ours;
  Accepts accepts;
  std::vector<c10::SafeKernelFunction> originals;  // for each of kKeys
};

using Replacements = std::unordered_map<c10::OperatorHandle, Replacement>;

std::atomic<bool> overriding = false;

Replacements find_replacements() {
  auto& dispatcher = c10::Dispatcher::singleton();
  Replacements replacements;
  for (const PublicOp& op : catalogue()) {
    if (!op.overload.empty() || op.twin != op.name) continue;
    const auto ours = dispatcher.findSchemaOrThrow(("fastpool::" + op.name).c_str(), "");
    // Transforms and compilers call `_adaptive_avg_pool2d` in the place of the public name.
    for (const char* prefix : {"aten::", "aten::_"}) {
      const auto theirs = dispatcher.findSchema({prefix + op.name, ""});
      if (!theirs) continue;
      Replacement replacement{ours, op.accepts, {}};
      for (const DispatchKey key : kKeys) {
        if (!theirs->hasComputedKernelForDispatchKey(key)) break;  // a torch without CUDA
        replacement.originals.push_back(theirs->getComputedKernelForDispatchKey(key));
      }
      replacements.emplace(*theirs, std::move(replacement));
    }
  }
  return replacements;
}

// Never destroyed, as another thread may still be pooling at exit.
const Replacements& replacements() {
  static const auto* const found = new Replacements(find_replacements());
  return *found;
}

// Holds no state, so a call that races with its registration finds nothing half made.
template <size_t kKey>
void route(const c10::OperatorHandle& op, c10::DispatchKeySet keys, torch::jit::Stack* stack) {
  const Replacement& replacement = replacements().at(op);
  if (overriding.load(std::memory_order_relaxed)) {
    const at::Tensor& input =
        torch::jit::peek(*stack, 0, op.schema().arguments().size()).toTensor();
    if (accepts(replacement.accepts, input.scalar_type()) && is_served(input) &&
        subclass_takes_ours(input, /*replacing=*/true)) {
      return replacement.ours.callBoxed(stack);
    }
  }
  replacement.originals[kKey].callBoxed(op, keys, stack);
}

class Silence final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

void install() {
  // The dispatcher warns about every kernel that replaces another.
  Silence silence;
  const c10::WarningUtils::WarningHandlerGuard guard(&silence);
  static auto* const library =
      new torch::Library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
  using torch::CppFunction;
  constexpr std::array kMakers{&CppFunction::makeFromBoxedFunction<&route<0>>,
                               &CppFunction::makeFromBoxedFunction<&route<1>>,
                               &CppFunction::makeFromBoxedFunction<&route<2>>,
                               &CppFunction::makeFromBoxedFunction<&route<3>>};
  for (const auto& [op, replacement] : replacements()) {
    for (size_t key = 0; key < replacement.originals.size(); ++key) {
      library->impl(op.operator_name().name.c_str(), torch::dispatch(kKeys[key], kMakers[key]()));
    }
  }
}

}  // namespace

// Removing a kernel would race with running calls, so they stay and a flag switches them.
void set_override(bool on) {
  static std::once_flag installed;
  if (on) std::call_once(installed, install);
  overriding = on;
}

}  // namespace fastpool::ops
