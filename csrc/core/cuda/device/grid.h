// A problem's geometry as a kernel sees it, with the arithmetic that finds an element of the
// source.
#pragma once

#include <utility>

#include "core/api.h"

namespace fastpool::cuda {

// A distance in the source, and in the dense tensors of its shape, such as its winners. The
// compiler drops whichever a kernel does not use.
template <class Index>
struct Step {
  Index strided = 0;
  Index dense = 0;

  FASTPOOL_INLINE Step operator*(Index count) const { return {strided * count, dense * count}; }
  FASTPOOL_INLINE Step operator+(Step other) const {
    return {strided + other.strided, dense + other.dense};
  }
};

template <class Index>
struct Grid : Geometry<Index> {
  PerAxis<Step<Index>> steps;
  Step<Index> plane_step;  // within a run of evenly spaced planes
  // For a view with more than one run: the levels of `Strides::planes`.
  bool has_runs = false;
  Divider<Index> run_planes, block_runs;
  Index run_stride = 0, block_stride = 0;

  FASTPOOL_INLINE Step<Index> first_of(Index plane, Index channel) const {
    const Index dense = plane * plane_step.dense + channel;
    if (!has_runs) return {plane * plane_step.strided + channel, dense};
    const Index in_run = run_planes.peel(plane);
    const Index run = block_runs.peel(plane);
    return {in_run * plane_step.strided + run * run_stride + plane * block_stride + channel, dense};
  }
};

inline Grid<int64_t> grid_of(const Problem& problem) {
  const Strides strides = problem.source_strides();
  const Strides dense = Strides::dense(problem.geometry, problem.direction);
  const auto& [run, block, top] = strides.planes;
  Grid<int64_t> grid{problem.geometry};
  for (int a = 0; a < kAxes; ++a) grid.steps[a] = {strides.axes[a], dense.axes[a]};
  grid.plane_step = {run.stride, dense.planes[0].stride};
  grid.has_runs = grid.outer > run.size;
  grid.run_planes = Divider(run.size);
  grid.block_runs = Divider(block.size);
  grid.run_stride = block.stride;
  grid.block_stride = top.stride;
  return grid;
}

template <class Index>
Grid<Index> with_index(const Grid<int64_t>& wide) {
  const auto index = [](int64_t value) { return static_cast<Index>(value); };
  const auto step = [&](Step<int64_t> each) {
    return Step<Index>{index(each.strided), index(each.dense)};
  };
  const auto divider = [&](Divider<int64_t> each) {
    return Divider(index(std::min(each.divisor(), wide.outer)));
  };
  return {{index(wide.outer),
           index(wide.inner),
           {Axis<Index>(wide.axes[0]), Axis<Index>(wide.axes[1]), Axis<Index>(wide.axes[2])},
           wide.samples,
           wide.sample_bytes},
          {step(wide.steps[0]), step(wide.steps[1]), step(wide.steps[2])},
          step(wide.plane_step),
          wide.has_runs,
          divider(wide.run_planes),
          divider(wide.block_runs),
          index(wide.run_stride),
          index(wide.block_stride)};
}

// Lines become the rows of one plane, for kernels whose threads take several rows.
inline Grid<int64_t> with_lines_as_rows(Grid<int64_t> grid) {
  auto& [depth, height, width] = grid.axes;
  if (depth.is_unit() && height.is_unit() && !grid.has_runs) {
    const int64_t lines = std::exchange(grid.outer, 1);
    height = Axis<int64_t>({.input = lines, .output = lines, .weight = depth.weight});
    grid.steps[kHeight] = grid.plane_step;
  }
  return grid;
}

}  // namespace fastpool::cuda
