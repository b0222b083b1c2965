#include "core/cpu/separable/tiles.h"

#include "core/base/element.h"
#include "core/cpu/runtime/cache_hooks.h"
#include "core/cpu/tuning.h"

namespace fastpool::cpu {

TileCursor::TileCursor(const Problem& problem, const PassPlan& plan, VectorShape vectors,
                       Shares& shares)
    : problem_(problem), plan_(plan), vectors_(vectors), shares_(shares) {
  int64_t visits = problem.geometry.samples == nullptr ? plan.tiles[kOuter] : 1;  // of each table
  for (int a = 0; a < kAxes; ++a) {
    const int64_t most = ceil_div(tuning::kCachedResults, plan.tile[dim_of(a)]);
    const int64_t tiles = plan.tiles[dim_of(a)];
    caches_[a].resize_for_overwrite(visits > 1 ? std::min({tiles, tuning::kCachedTables, most})
                                               : 1);
    visits *= tiles;
  }
}

bool TileCursor::advance() {
  if (--left_in_share_ > 0) {
    for (int d = kInner; d >= 0 && ++position_[d] == plan_.tiles[d]; --d) position_[d] = 0;
  } else if (const auto share = shares_.take()) {
    left_in_share_ = share->count;
    int64_t tile = share->first;
    for (int d = kInner; d >= 0; --d) {
      position_[d] = tile % plan_.tiles[d];
      tile /= plan_.tiles[d];
    }
  } else {
    return false;
  }
  load();
  return true;
}

void TileCursor::report_written() const {
  const size_t bytes = size_of(problem_.dtype);
  result_.for_each_run([&](Span<int64_t> run) {
    problem_.hooks->written(static_cast<const uint8_t*>(problem_.result) + run.first * bytes,
                            run.count);
  });
}

const Table& TileCursor::table_for(int a) {
  const int d = dim_of(a);
  Cached& cached = caches_[a][position_[d] % caches_[a].size()];
  Table& table = cached.table;
  if (cached.position == position_[d] && problem_.geometry.samples == nullptr) return table;
  cached.position = position_[d];

  const Axis<int64_t> axis = problem_.geometry.axis(a, position_[kOuter]);
  table.results.first = position_[d] * plan_.tile[d];
  table.results.count = std::min(plan_.tile[d], plan_.result.size[d] - table.results.first);
  table.sources = axis.reach(problem_.direction, table.results);
  if (a == kWidth && plan_.reads_whole_rows) table.sources = {0, plan_.source.size[d]};
  for (int i = 0; i < plan_.pass_count; ++i) {
    const Pass& pass = plan_.passes[i];
    if (pass.axis == a) fill_table(table, axis, problem_.direction, pass, vectors_);
  }
  if (!problem_.divisor.is_constant) {
    const bool pixels_touch = problem_.direction == Direction::kForward ||
                              plan_.source.stride[dim_of(kWidth)] == problem_.geometry.inner;
    fill_counts(table, a, problem_, vectors_, pixels_touch);
  }
  return table;
}

void TileCursor::load() {
  Extent first{};
  Extent size{};
  for (int d = 0; d < kDims; ++d) {
    first[d] = position_[d] * plan_.tile[d];
    size[d] = std::min(plan_.tile[d], plan_.result.size[d] - first[d]);
  }
  const Span<int64_t> planes = plan_.planes[position_[kOuter]];
  first[kOuter] = planes.first;
  size[kOuter] = planes.count;
  result_ = plan_.result.part(first, size);
  for (int a = 0; a < kAxes; ++a) {
    tables_[a] = &table_for(a);
    first[dim_of(a)] = tables_[a]->sources.first;
    size[dim_of(a)] = tables_[a]->sources.count;
  }
  if (plan_.is_in_place) first[kOuter] = 0;
  source_ = plan_.source.part(first, size);
  if (plan_.is_in_place) source_.at += problem_.strides->of_plane(planes.first);
}

}  // namespace fastpool::cpu
