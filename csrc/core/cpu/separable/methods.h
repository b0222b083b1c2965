// The part of the planner that picks the method of one pass, mostly by what each would cost.
#pragma once

#include "core/cpu/separable/passes.h"

namespace fastpool::cpu {

inline bool has_few_channels(const Geometry<int64_t>& geometry, VectorShape vectors) {
  return 2 * geometry.inner <= vectors.lanes;
}

class Methods {
 public:
  Methods(const Problem& problem, VectorShape vectors);

  Pass pass_for(int a) const;
  // It adds in the same order as `across` and `turn`, so a sum's bits do not depend on this.
  Fit permute_fit(int a, int64_t row) const;
  bool rows_share_vectors() const;
  bool shrinks_much(int a) const;
  bool may_defer_width() const;

 private:
  using Shape = AxisShape<int64_t>;

  bool forward() const { return to_ == Direction::kForward; }
  bool is_line() const {
    return geometry_.axes[kDepth].is_unit() && geometry_.axes[kHeight].is_unit();
  }
  // Whether the width, if it went first, would spend most of its time on rows that no window reads.
  bool skips_rows() const;
  // At the least, since it counts the results of the other axes wherever those are fewer.
  int64_t lines_along(int a) const;
  // The same, but with the batch where there is one pass and every method adds in the same order.
  int64_t known_lines(int a) const;
  // For one result's short row with `across`, in the time of a tap.
  double crossing_cost(int a, int64_t row) const;
  // For one result in each of a vector's worth of rows, in the time of a tap.
  double turning_cost(const Shape& axis) const;
  int64_t fewest_turned_rows(const Shape& axis) const;
  int64_t most_turned_rows(const Shape& axis, bool slides) const;
  // At stride 1, the rows of all the results are one run, which fills its vectors as it is.
  bool is_one_run(int a) const;
  bool gains_from_turning(bool slides) const;
  Choice method_for(int a, bool slides) const;
  static int64_t shortest_window(const Axis<int64_t>& axis);

  const Geometry<int64_t>& geometry_;
  Direction to_;
  VectorShape vectors_;
  bool adds_;
  int64_t planes_;  // that are sure to share a table. A sum's plan must not follow its batch.
  bool routes_;
};

inline Pass width_pass(const Problem& problem, VectorShape vectors) {
  return Methods(problem, vectors).pass_for(kWidth);
}

}  // namespace fastpool::cpu
