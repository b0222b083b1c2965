// Gives the core torch's threads and torch's choice of instruction set, so that
// `torch.set_num_threads` and ATEN_CPU_CAPABILITY hold for both.
#include <ATen/Parallel.h>
#include <ATen/Version.h>
#include <torch/csrc/stable/c/shim.h>

#include <atomic>
#include <exception>

#include "core/api.h"

namespace fastpool::ops {
namespace {

// `at::parallel_for` is inline, and would use the OpenMP of whichever compiler builds this file.
// Its C form is compiled into torch, but would log an exception and drop it.
void parallel_for(int64_t begin, int64_t end, int64_t grain, Threads::Work work,
                  const void* context) {
  std::atomic_flag has_failed;
  std::exception_ptr failure;
  auto run = [&](int64_t first, int64_t past) {
    try {
      work(context, first, past);
    } catch (...) {
      if (!has_failed.test_and_set()) failure = std::current_exception();
    }
  };
  const auto call = [](int64_t first, int64_t past, void* function) {
    (*static_cast<decltype(run)*>(function))(first, past);
  };
  TORCH_CHECK(torch_parallel_for(begin, end, grain, call, &run) == AOTI_TORCH_SUCCESS,
              "fastpool could not use torch's threads");
  if (failure) std::rethrow_exception(failure);
}

[[maybe_unused]] const bool kGiven = [] {
  use_threads({parallel_for, at::get_num_threads, at::in_parallel_region});
  const std::string choice = at::get_cpu_capability();
  const size_t rank = choice == "AVX512" ? 2 : choice == "AVX2" ? 1 : 0;
  use_cpu_kernels(*instruction_sets()[std::min(rank, instruction_sets().size() - 1)].kernels);
  return true;
}();

}  // namespace
}  // namespace fastpool::ops
