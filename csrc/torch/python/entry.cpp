#include "python/entry.h"

#include <ATen/PythonTorchFunctionTLS.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/python_variable.h>

#include "ops/watchers.h"

namespace fastpool::python {
namespace {

namespace py = pybind11;

struct Parameter {
  c10::TypeKind kind;
  bool optional = false;
  bool none_is_empty = false;    // no stride
  bool none_keeps_axis = false;  // in an adaptive size
  int32_t length = 0;            // that one int stands for
  // Allocating lists is much of a small call. No op changes one, so the usual ones are shared.
  c10::IValue empty;
  std::vector<c10::IValue> repeated;
};

std::optional<int64_t> read_int(PyObject* object) {
  if (!PyLong_CheckExact(object)) return std::nullopt;
  int overflow = 0;
  const int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return overflow == 0 ? std::optional(value) : std::nullopt;
}

bool push_list(const Parameter& parameter, PyObject* object, torch::jit::Stack& stack) {
  const auto value = read_int(object);
  if (value && *value >= 0 && *value < std::ssize(parameter.repeated)) {
    stack.push_back(parameter.repeated[*value]);
    return true;
  }
  if (object == Py_None && parameter.none_is_empty) {
    stack.push_back(parameter.empty);
    return true;
  }
  c10::List<int64_t> list;
  if (value && parameter.length > 0) {
    list.resize(parameter.length, *value);
  } else if (PyTuple_Check(object) || PyList_CheckExact(object)) {
    const Py_ssize_t count = PySequence_Fast_GET_SIZE(object);
    list.reserve(count);
    for (Py_ssize_t i = 0; i < count; ++i) {
      PyObject* const item = PySequence_Fast_GET_ITEM(object, i);
      const at::Tensor& input = stack[0].toTensor();
      const bool keeps = item == Py_None && parameter.none_keeps_axis &&
                         count == parameter.length && input.dim() > count;
      const auto size = keeps ? input.size(i - count) : read_int(item);
      if (!size) return false;
      list.push_back(*size);
    }
  } else {
    return false;
  }
  stack.emplace_back(std::move(list));
  return true;
}

bool push(const Parameter& parameter, PyObject* object, torch::jit::Stack& stack) {
  using enum c10::TypeKind;
  const auto integer = read_int(object);
  if (object == Py_None && parameter.optional) {
    stack.emplace_back();
  } else if (parameter.kind == ListType) {
    return push_list(parameter, object, stack);
  } else if (parameter.kind == TensorType && THPVariable_CheckExact(object)) {
    stack.emplace_back(THPVariable_Unpack(object));
  } else if (parameter.kind == BoolType && PyBool_Check(object)) {
    stack.emplace_back(object == Py_True);
  } else if (parameter.kind == StringType && PyUnicode_CheckExact(object)) {
    stack.emplace_back(py::cast<std::string>(object));
  } else if (parameter.kind == IntType && integer) {
    stack.emplace_back(*integer);
  } else if (parameter.kind == FloatType && (integer || PyFloat_CheckExact(object))) {
    stack.emplace_back(PyFloat_AsDouble(object));
  } else {
    return false;
  }
  return true;
}

std::vector<Parameter> parameters_of(const c10::FunctionSchema& schema) {
  std::vector<Parameter> parameters;
  for (const c10::Argument& argument : schema.arguments()) {
    const auto optional = argument.type()->cast<c10::OptionalType>();
    parameters.push_back({
        .kind = (optional ? optional->getElementType() : argument.type())->kind(),
        .optional = optional != nullptr,
        .none_is_empty = argument.name() == "stride",
        .none_keeps_axis = schema.name().starts_with("fastpool::adaptive"),
        .length = argument.N().value_or(0),
        .empty = c10::List<int64_t>(),
    });
    constexpr int64_t kUsualValues = 8;
    Parameter& parameter = parameters.back();
    for (int64_t value = 0; parameter.length > 0 && value < kUsualValues; ++value) {
      parameter.repeated.emplace_back(std::vector<int64_t>(parameter.length, value));
    }
  }
  return parameters;
}

}  // namespace

bool is_plain_call(py::handle input) {
  return THPVariable_CheckExact(input.ptr()) && !at::impl::torch_function_mode_enabled() &&
         !ops::has_dispatch_mode() &&
         !c10::impl::tls_is_dispatch_key_included(c10::DispatchKey::Tracer) &&
         !ops::saves_through_hooks(THPVariable_Unpack(input.ptr()));
}

py::cpp_function make_entry(const std::string& name, const std::string& overload) {
  const auto op = c10::Dispatcher::singleton().findSchemaOrThrow(("fastpool::" + name).c_str(),
                                                                 overload.c_str());
  return {[op, parameters = parameters_of(op.schema())](const py::args& arguments) -> py::object {
    HANDLE_TH_ERRORS
    torch::jit::Stack stack;
    stack.reserve(parameters.size());
    bool plain = arguments.size() == parameters.size() && is_plain_call(arguments[0]);
    for (size_t i = 0; plain && i < parameters.size(); ++i) {
      plain = push(parameters[i], PyTuple_GET_ITEM(arguments.ptr(), i), stack);
    }
    if (!plain) return py::reinterpret_borrow<py::object>(Py_NotImplemented);
    {
      const py::gil_scoped_release release;
      op.callBoxed(stack);
    }
    const auto result = [&](size_t i) { return py::cast(std::move(stack[i]).toTensor()); };
    if (stack.size() == 1) return result(0);
    return py::make_tuple(result(0), result(1));
    END_HANDLE_TH_ERRORS_PYBIND
  }};
}

}  // namespace fastpool::python
