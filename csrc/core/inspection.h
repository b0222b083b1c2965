// How tests and benchmarks steer the planners and see their plans. It holds for the whole process.
#pragma once

#include <string>
#include <vector>

#include "core/base/portability.h"

namespace fastpool {

FASTPOOL_API std::vector<std::string> choice_names(bool on_cuda);

// A forced choice is taken wherever it is possible, and an avoided one only where no other is.
FASTPOOL_API void steer_planners(const std::vector<std::string>& forced,
                                 const std::vector<std::string>& avoided);

FASTPOOL_API void start_recording_plans();
// Each distinct plan since then, in the order of its first use.
FASTPOOL_API std::vector<std::string> stop_recording_plans();

}  // namespace fastpool
