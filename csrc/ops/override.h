// Routes torch's own pooling ops to fastpool's.
#pragma once

#include "window/portability.h"

namespace fastpool::ops {

// For the whole process, and safe while other threads pool.
FASTPOOL_API void set_override(bool on);

}  // namespace fastpool::ops
