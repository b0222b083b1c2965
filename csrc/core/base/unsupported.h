// The end of every chain of cases, so that one which was forgotten cannot pass for another.
#pragma once

#include <stdexcept>
#include <string>

namespace fastpool {

[[noreturn, gnu::cold, gnu::noinline]] inline void throw_unsupported(const char* what) {
  throw std::logic_error(std::string("fastpool has no kernel for ") + what);
}

}  // namespace fastpool
