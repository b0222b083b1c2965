// Cuts the planes into groups that are evenly spaced in the source, as one loop needs them to be.
#pragma once

#include "core/window/axis.h"

namespace fastpool::cpu {

class PlaneGroups {
 public:
  PlaneGroups() = default;
  // No group has more than `most` planes, or crosses the end of a `run` of them.
  PlaneGroups(int64_t planes, int64_t run, int64_t most)
      : run_(run), most_(most), per_run_(ceil_div(run, most)), count_(planes / run * per_run_) {}

  int64_t count() const { return count_; }

  // The group after the last begins where the planes end.
  Span<int64_t> operator[](int64_t group) const {
    const int64_t runs = group < per_run_ ? 0 : group / per_run_;
    const int64_t first = (group - runs * per_run_) * most_;
    return {runs * run_ + first, std::min(most_, run_ - first)};
  }

 private:
  int64_t run_ = 1, most_ = 1, per_run_ = 1, count_ = 1;
};

}  // namespace fastpool::cpu
