#include "core/cpu/unpool/cells.h"

#include "core/cpu/tuning.h"

namespace fastpool::cpu {
namespace {

int64_t cell_size(const Unpooling& problem, int a) {
  return problem.unpooled_sizes[a] / problem.pooled_sizes[a];
}

void repeat_evenly(std::vector<Place>& places, int64_t times, Place distance) {
  repeat(places, {0, times}, [=](Place copy) { return copy * distance; });
}

}  // namespace

std::optional<Geometry<int64_t>> Cells::windows_of(const Unpooling& problem) {
  PerAxis<AxisShape<int64_t>> axes;
  for (int a = 0; a < kAxes; ++a) {
    const int64_t cell = cell_size(problem, a);
    if (cell == 0) return std::nullopt;
    axes[a] = {.input = problem.unpooled_sizes[a],
               .output = problem.pooled_sizes[a],
               .kernel = cell,
               .stride = cell};
  }
  if (!offsets_fit(axes)) return std::nullopt;
  return simplest_geometry(problem.outer, problem.inner, axes, Winners::kOffset8);
}

Cells::Cells(const Unpooling& problem, int lanes)
    : width(cell_size(problem, kWidth)),
      row_distances{0},
      origins(problem.inner),
      sizes_{problem.outer},
      step_elements_(problem.inner) {
  int64_t pitch = 1;
  for (int a = kWidth; a >= kDepth; pitch *= problem.unpooled_sizes[a--]) {
    sizes_[a + 1] = problem.pooled_sizes[a];
    cell_pitches_[a + 1] = cell_size(problem, a) * pitch;
    if (a != kWidth) repeat_evenly(row_distances, cell_size(problem, a), pitch);
  }
  for (; cut_ > 0 && step_elements_ * sizes_[cut_] <= tuning::kCellChunk; --cut_) {
    step_elements_ *= sizes_[cut_];
  }
  steps_ = std::min(ceil_div(tuning::kCellChunk, step_elements_), sizes_[cut_]);
  chunk_count_ = ceil_div(sizes_[cut_], steps_);
  for (int d = 0; d < cut_; ++d) chunk_count_ *= sizes_[d];

  for (int d = kLevels - 1; d >= cut_; --d) {
    repeat_evenly(origins, d == cut_ ? steps_ : sizes_[d], cell_pitches_[d]);
  }
  origins.resize(chunk_size() + lanes);
  if (problem.direction == Direction::kBackward) {
    const int64_t planes = cut_ == 0 ? steps_ : 1;
    bases = {0};
    repeat_evenly(bases, problem.inner, 1);
    repeat_evenly(bases, chunk_size() / (planes * problem.inner), 0);
    repeat_evenly(bases, planes, problem.unpooled * problem.inner);
  }
}

Cells::Chunk Cells::chunk(int64_t number) const {
  const int64_t per_line = ceil_div(sizes_[cut_], steps_);
  const int64_t first = number % per_line * steps_;
  int64_t rest = number / per_line * sizes_[cut_] + first;
  Chunk chunk{{rest * step_elements_, std::min(steps_, sizes_[cut_] - first) * step_elements_}};
  for (int d = cut_; d > 0; rest /= sizes_[d--])
    chunk.origin += rest % sizes_[d] * cell_pitches_[d];
  chunk.plane = rest;
  return chunk;
}

}  // namespace fastpool::cpu
