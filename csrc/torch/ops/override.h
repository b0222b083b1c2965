// Routes torch's own pooling ops to fastpool's.
#pragma once

#include "core/base/portability.h"

namespace fastpool::ops {

// For the whole process, and safe while other threads pool.
FASTPOOL_API void set_override(bool on);

// For this thread, while the object lives.
class FASTPOOL_API LocalOverride {
 public:
  LocalOverride();
  ~LocalOverride();
  LocalOverride(const LocalOverride&) = delete;
  LocalOverride& operator=(const LocalOverride&) = delete;

  static bool is_active();
};

}  // namespace fastpool::ops
