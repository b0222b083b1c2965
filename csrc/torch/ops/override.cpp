// A call of torch's op is taken over at one of two depths:
//
//   above autograd   The whole call is ours, with its small record for the backward.
//   at the device    torch's autograd node and ops are all that can be seen, and the kernels under
//                    them are ours. This is for calls that something watches (watchers.h).
//
// Kernels are replaced only under the dispatch keys that torch itself uses for each op, since
// exporters and compilers decide from those keys whether to decompose it.
#include "ops/override.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "ops/aten_backward.h"
#include "ops/fallback.h"
#include "ops/watchers.h"

namespace fastpool::ops {
namespace {

using c10::DispatchKey;
using torch::jit::Stack;

enum Slot : uint8_t { kComposite, kAutograd, kCpu, kCuda, kSlots };

struct SlotKeys {
  DispatchKey registered;
  DispatchKey found;  // a key that a call really has, under which no other library has a kernel
};

constexpr std::array<SlotKeys, kSlots> kKeys{{
    {DispatchKey::CompositeImplicitAutograd, DispatchKey::Undefined},
    {DispatchKey::Autograd, DispatchKey::AutogradOther},
    {DispatchKey::CPU, DispatchKey::CPU},
    {DispatchKey::CUDA, DispatchKey::CUDA},
}};

// One of torch's ops, and ours that does the same.
struct Replacement {
  const PublicOp& ours;
  Positions positions;
  size_t argument_count;
  bool is_backward;
  std::array<std::optional<c10::SafeKernelFunction>, kSlots> originals;

  Replacement(const PublicOp& op, const c10::OperatorHandle& theirs, bool backward)
      : ours(op),
        positions(theirs.schema()),
        argument_count(theirs.schema().arguments().size()),
        is_backward(backward) {
    const bool is_composite = theirs.hasKernelForDispatchKey(kKeys[kComposite].registered);
    for (const Slot slot : {kComposite, kAutograd, kCpu, kCuda}) {
      const bool wanted = is_composite ? slot == kComposite : !backward || slot != kAutograd;
      if (wanted && theirs.hasKernelForDispatchKey(kKeys[slot].registered)) {
        originals[slot] = theirs.getComputedKernelForDispatchKey(kKeys[slot].found);
      }
    }
  }

  void run_original(Slot slot, const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                    Stack* stack) const {
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): only slots that have one are routed
    originals[slot]->callBoxed(op, keys, stack);
  }

  Call call_on(const Stack& stack) const {
    return {ours.name.c_str(), ours.rank, positions, torch::jit::last(stack, argument_count)};
  }
};

using Replacements = std::unordered_map<c10::OperatorHandle, Replacement>;

Replacements find_replacements() {
  Replacements replacements;
  for (const PublicOp& op : catalogue()) {
    if (!op.overload.empty() || op.aten_name != op.name) continue;
    // `adaptive_avg_pool2d` is a composite, and its kernels are under `_adaptive_avg_pool2d`.
    for (const std::string& name : {"aten::" + op.name, "aten::_" + op.name}) {
      for (const bool backward : {false, true}) {
        const auto theirs =
            c10::Dispatcher::singleton().findSchema({backward ? name + "_backward" : name, ""});
        if (theirs) replacements.try_emplace(*theirs, op, *theirs, backward);
      }
    }
  }
  return replacements;
}

// Never destroyed, as another thread may still be pooling at exit.
const Replacements& replacements() {
  static const auto* const found = new Replacements(find_replacements());
  return *found;
}

std::atomic<bool> overriding = false;
thread_local int local_overrides = 0;

bool is_overriding() {
  return overriding.load(std::memory_order_relaxed) || local_overrides > 0;
}

bool has_kernel_for(const PublicOp& op, const at::Tensor& input) {
  return accepts(op.accepts, input.scalar_type()) && !input.is_meta() && is_served(input);
}

bool takes_whole_call(const c10::OperatorHandle& theirs, const PublicOp& op,
                      const at::Tensor& input) {
  if (is_subclass(input)) return subclass_takes_ours(input, theirs.operator_name().name);
  // Unpooling saves just what torch's does.
  return !has_dispatch_mode() && (op.run == max_unpool || !saves_through_hooks(input));
}

// Holds no state, so a call that races with its registration finds nothing half made.
template <Slot kSlot>
void route_forward(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const Replacement& replacement = replacements().at(op);
  const PublicOp& ours = replacement.ours;
  const auto run_original = [&] { replacement.run_original(kSlot, op, keys, stack); };
  const Call call = replacement.call_on(*stack);
  if (!is_overriding() || !has_kernel_for(ours, call.input())) return run_original();
  if (kSlot == kCpu || kSlot == kCuda || takes_whole_call(op, ours, call.input())) {
    return ours.leave_on(*stack, replacement.argument_count, ours.run(call, ours.wanted));
  }
  if (kSlot == kComposite) return run_original();
  BackwardClaim claim(call);
  run_original();
  claim.attach_to(torch::jit::peek(*stack, 0, op.schema().returns().size()).toTensor());
}

// A backward follows its own forward, whether or not fastpool is still enabled.
template <Slot kSlot>
void route_backward(const c10::OperatorHandle& op, c10::DispatchKeySet keys, Stack* stack) {
  const Replacement& replacement = replacements().at(op);
  const Call call = replacement.call_on(*stack);
  at::Tensor gradient;
  if (is_served(call.input())) {
    gradient =
        claimed_backward(call, torch::jit::peek(*stack, 0, replacement.argument_count).toTensor());
  }
  if (!gradient.defined()) return replacement.run_original(kSlot, op, keys, stack);
  torch::jit::drop(*stack, replacement.argument_count);
  stack->emplace_back(std::move(gradient));
}

template <Slot kSlot>
void install_in(torch::Library& library) {
  using torch::CppFunction;
  for (const auto& [op, replacement] : replacements()) {
    if (!replacement.originals[kSlot]) continue;
    library.impl(
        op.operator_name().name.c_str(),
        torch::dispatch(kKeys[kSlot].registered,
                        replacement.is_backward
                            ? CppFunction::makeFromBoxedFunction<&route_backward<kSlot>>()
                            : CppFunction::makeFromBoxedFunction<&route_forward<kSlot>>()));
  }
}

class Silence final : public c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

// Removing a kernel would race with running calls, so they stay and flags switch them.
void install_once() {
  static std::once_flag installed;
  std::call_once(installed, [] {
    // The dispatcher warns about every kernel that replaces another.
    Silence silence;
    const c10::WarningUtils::WarningHandlerGuard guard(&silence);
    static auto* const library =
        new torch::Library(torch::Library::IMPL, "aten", std::nullopt, __FILE__, __LINE__);
    install_in<kComposite>(*library);
    install_in<kAutograd>(*library);
    install_in<kCpu>(*library);
    install_in<kCuda>(*library);
  });
}

}  // namespace

void set_override(bool on) {
  if (on) install_once();
  overriding = on;
}

LocalOverride::LocalOverride() {
  install_once();
  ++local_overrides;
}

LocalOverride::~LocalOverride() {
  --local_overrides;
}

bool LocalOverride::is_active() {
  return local_overrides > 0;
}

}  // namespace fastpool::ops
