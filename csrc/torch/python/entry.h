// A short way from Python into the dispatcher: `torch.ops` takes longer to parse its arguments than
// a small tensor takes to pool.
#pragma once

#include <pybind11/pybind11.h>

#include <string>

namespace fastpool::python {

// Whether this is a plain tensor in plain eager mode, so that no tool can see a call on it.
bool is_plain_call(pybind11::handle input);

// A function that takes all of the op's arguments by position. It returns NotImplemented for
// anything but plain tensors and plain numbers in plain eager mode, and leaves that to `torch.ops`.
pybind11::cpp_function make_entry(const std::string& name, const std::string& overload);

}  // namespace fastpool::python
