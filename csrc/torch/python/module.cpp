// What Python alone needs of the op library.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/python_variable.h>
#include <torch/csrc/jit/frontend/tracer.h>

#include "core/api.h"
#include "core/inspection.h"
#include "ops/fallback.h"
#include "ops/override.h"
#include "python/entry.h"

namespace fastpool::python {
namespace {

namespace py = pybind11;

bool ask_python_about_subclass(const at::Tensor& tensor, const std::string& replaced) {
  const py::gil_scoped_acquire gil;
  return py::module_::import("fastpool._subclasses")
      .attr("takes_ours")(tensor, replaced)
      .cast<bool>();
}

py::object call_overriding(const py::function& function, const py::args& arguments) {
  const ops::LocalOverride override;
  return function(*arguments);
}

// Tells the tracer where an item of the next op's list comes from, as torch's own bindings do.
int64_t trace_size(const std::string& parameter, size_t length, size_t item,
                   const at::Tensor& size) {
  torch::jit::tracer::ArgumentStash::stashIntArrayRefElem(parameter, length, item, size);
  return size.item<int64_t>();
}

std::vector<std::string> instruction_set_names() {
  std::vector<std::string> names;
  for (const InstructionSet& set : instruction_sets()) names.emplace_back(set.name);
  return names;
}

std::string instruction_set() {
  for (const InstructionSet& set : instruction_sets()) {
    if (set.kernels == &cpu_kernels()) return set.name;
  }
  return "custom";
}

void use_instruction_set(const std::string& name) {
  for (const InstructionSet& set : instruction_sets()) {
    if (set.name == name) return use_cpu_kernels(*set.kernels);
  }
  throw py::value_error("this processor has no instruction set '" + name + "'");
}

}  // namespace

PYBIND11_MODULE(_C, module) {
  ops::set_subclass_hook(&ask_python_about_subclass);
  module.def("entry", &make_entry);
  module.def("is_plain_call", &is_plain_call);
  module.def("trace_size", &trace_size);
  module.def("set_override", torch::wrap_pybind_function(&ops::set_override));
  module.def("call_overriding", &call_overriding);
  module.def("is_in_overriding_call", &ops::LocalOverride::is_active);
  module.def("check_storage", torch::wrap_pybind_function(&ops::check_storage));
  module.def("choice_names", &choice_names);
  module.def("steer_planners", &steer_planners);
  module.def("start_recording_plans", &start_recording_plans);
  module.def("stop_recording_plans", &stop_recording_plans);
  module.def("instruction_sets", &instruction_set_names);
  module.def("instruction_set", &instruction_set);
  module.def("use_instruction_set", &use_instruction_set);
}

}  // namespace fastpool::python
