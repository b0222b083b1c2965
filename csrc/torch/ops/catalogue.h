// The list of public ops. Stored programs name them, so a schema never changes: a new form of an
// argument is a new overload.
#pragma once

#include <ATen/core/stack.h>

#include <string>
#include <vector>

#include "ops/launch.h"
#include "ops/pooling.h"

namespace fastpool::ops {

struct PublicOp {
  std::string name;
  std::string overload;
  std::string arguments;  // after `self`
  int64_t rank = 0;
  Pooled (*run)(const Call&, Wanted) = nullptr;
  Wanted wanted;
  Accepts accepts = Accepts::kFloats;
  // The op in `aten` that does the same, or begins to; empty if there is none.
  std::string aten_name;
  // It passes on those that it has no kernel for.
  bool takes_any_tensor = false;
  // Where autocast runs it in float32, as it does torch's.
  bool float32_on_cpu = false;
  bool float32_on_cuda = false;

  std::string full_name() const { return overload.empty() ? name : name + "." + overload; }
  std::string schema() const;
  // Replaces a call's arguments with its results.
  void leave_on(torch::jit::Stack& stack, size_t argument_count, Pooled pooled) const;
};

const std::vector<PublicOp>& catalogue();

}  // namespace fastpool::ops
