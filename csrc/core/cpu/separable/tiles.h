// One thread's walk over the tiles of a plan, with the tables that they need.
#pragma once

#include "core/base/small_vector.h"
#include "core/cpu/runtime/shares.h"
#include "core/cpu/separable/table.h"

namespace fastpool::cpu {

class TileCursor {
 public:
  TileCursor(const Problem& problem, const PassPlan& plan, VectorShape vectors, Shares& shares);

  // Makes the rest of this class describe the thread's next tile, if there is one.
  bool advance();

  const Box& source() const { return source_; }
  const Box& result() const { return result_; }
  const Table& table(int axis) const { return *tables_[axis]; }
  void report_written() const;

 private:
  struct Cached {
    int64_t position = -1;
    Table table;
  };

  const Table& table_for(int axis);
  void load();

  const Problem& problem_;
  const PassPlan& plan_;
  VectorShape vectors_;
  Shares& shares_;
  int64_t left_in_share_ = 0;
  Extent position_{};
  Box source_, result_;
  PerAxis<SmallVector<Cached, 1>> caches_;
  PerAxis<const Table*> tables_{};
};

}  // namespace fastpool::cpu
