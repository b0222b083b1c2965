// GCC makes every library import these from the newest libstdc++. With copies of their own, ours
// also load beside the older one that a Python or a manylinux wheel's user may have.
#include <cxxabi.h>

#include <exception>
#include <string>

#if _GLIBCXX_RELEASE >= 14

// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}

// Including <iostream> asks for this. Only torch writes to those streams, and it has set them up.
extern "C" void _ZSt21ios_base_library_initv() {}
// NOLINTEND(bugprone-reserved-identifier)

template void std::string::_M_replace_cold(char*, size_t, const char*, size_t, size_t);

#endif
