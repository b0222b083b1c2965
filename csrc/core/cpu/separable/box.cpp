#include "core/cpu/separable/box.h"

namespace fastpool::cpu {

int64_t volume(const Extent& size) {
  int64_t product = 1;
  for (const int64_t length : size) product *= length;
  return product;
}

Box Box::dense(const Extent& size) {
  Box box{.size = size};
  int64_t pitch = 1;
  for (int d = kInner; d >= 0; --d) {
    box.stride[d] = pitch;
    pitch *= size[d];
  }
  return box;
}

Box Box::part(const Extent& first, const Extent& part_size) const {
  Box box{.at = at, .size = part_size, .stride = stride};
  for (int d = 0; d < kDims; ++d) box.at += first[d] * stride[d];
  return box;
}

int64_t Box::end() const {
  int64_t last = at;
  for (int d = 0; d < kDims; ++d) last += (size[d] - 1) * stride[d];
  return last + 1;
}

bool Box::is_dense() const {
  int64_t pitch = 1;
  for (int d = kInner; d >= 0; pitch *= size[d--]) {
    if (size[d] > 1 && stride[d] != pitch) return false;
  }
  return true;
}

void Box::for_each_run(c10::function_ref<void(Span<int64_t>)> visit) const {
  Sweep(*this, *this, Sweep::kNoDim).for_each([&](const Lines& lines) {
    for (int64_t line = 0; line < lines.count; ++line) {
      visit({lines.source.at + line * lines.source.pitch, lines.width});
    }
  });
}

Sweep::Sweep(const Box& source, const Box& result, int dim) {
  // Innermost first. The inner dimension always joins the width, so there is room for the rest.
  std::array<Loop, kDims - 1> loops;
  int used = 0;
  for (int d = kInner; d >= 0; --d) {
    const Loop loop{result.size[d], source.stride[d], result.stride[d]};
    if (d == dim || loop.count == 1) continue;
    if (d > dim && used == 0 && loop.source == first_.width && loop.result == first_.width) {
      first_.width *= loop.count;
      continue;
    }
    ascends_ = ascends_ && (d < dim || dim == kNoDim);
    Loop& last = loops[std::max(used - 1, 0)];
    if (used > 0 && loop.source == last.source * last.count &&
        loop.result == last.result * last.count) {
      last.count *= loop.count;
    } else {
      loops[used++] = loop;
    }
  }
  first_.count = loops[0].count;
  first_.source = {source.at, loops[0].source, dim == kNoDim ? 0 : source.stride[dim]};
  first_.result = {result.at, loops[0].result, dim == kNoDim ? 0 : result.stride[dim]};
  std::copy(loops.begin() + 1, loops.end(), loops_.begin());
}

}  // namespace fastpool::cpu
