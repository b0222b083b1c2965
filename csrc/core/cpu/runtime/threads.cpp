#include "core/cpu/runtime/threads.h"

namespace fastpool {
namespace {

constinit Threads given{};

}  // namespace

void use_threads(const Threads& threads) {
  given = threads;
}

const Threads& cpu::threads() {
  return given;
}

}  // namespace fastpool
