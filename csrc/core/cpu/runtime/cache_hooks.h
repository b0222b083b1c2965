// Elementwise work that the algorithms do on each part of a tensor while it is in cache.
#pragma once

#include "core/api.h"

namespace fastpool::cpu {

class CacheHooks {
 public:
  virtual ~CacheHooks() = default;

  // If so, parts of the source, which is dense, are pooled as `read` leaves them in a buffer.
  virtual bool changes_source() const { return false; }
  virtual bool leaves_alone(Span<int64_t> /*elements*/) const { return true; }
  virtual void read(Span<int64_t> /*elements*/, void* /*buffer*/) const {}

  // These results and their winners are complete, and no other thread touches them.
  virtual void written(const void* first, int64_t count) const = 0;
};

inline bool changes_source(const Problem& problem) {
  return problem.hooks != nullptr && problem.hooks->changes_source();
}

inline void report_written(const Problem& problem, const void* first, int64_t count) {
  if (problem.hooks != nullptr) problem.hooks->written(first, count);
}

}  // namespace fastpool::cpu
