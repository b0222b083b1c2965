// Rectangular parts of a tensor or of scratch memory, and the loops that walk two of them.
#pragma once

#include <c10/util/FunctionRef.h>

#include <array>
#include <cstdint>

#include "core/window/geometry.h"

namespace fastpool::cpu {

// Outer, the three axes, inner.
constexpr int kDims = kAxes + 2;
constexpr int kOuter = 0;
constexpr int kInner = kDims - 1;
constexpr int dim_of(int axis) {
  return axis + 1;
}

using Extent = std::array<int64_t, kDims>;

int64_t volume(const Extent& size);

struct Box {
  int64_t at = 0;
  Extent size{};
  Extent stride{};

  static Box dense(const Extent& size);
  Box part(const Extent& first, const Extent& part_size) const;
  // One past the last element.
  int64_t end() const;
  bool is_dense() const;
  void for_each_run(c10::function_ref<void(Span<int64_t>)> visit) const;
};

// Parallel lines along one axis, with `width` consecutive elements at each place on a line.
struct Lines {
  struct Side {
    int64_t at = 0;
    int64_t pitch = 0;  // from line to line
    int64_t step = 0;   // from place to place
  };
  int64_t count = 1;
  int64_t width = 1;
  Side source, result;
};

// All the lines of two boxes that differ in size only along one dimension.
class Sweep {
 public:
  static constexpr int kNoDim = -1;
  Sweep(const Box& source, const Box& result, int dim);

  int64_t width() const { return first_.width; }
  // Whether each store lies after the one before, so that running over a line's end is harmless.
  bool ascends() const { return ascends_; }

  template <class Function>
  void for_each(Function function) const {
    for (int64_t i = 0; i < loops_[2].count; ++i) {
      for (int64_t j = 0; j < loops_[1].count; ++j) {
        for (int64_t k = 0; k < loops_[0].count; ++k) {
          Lines lines = first_;
          lines.source.at += i * loops_[2].source + j * loops_[1].source + k * loops_[0].source;
          lines.result.at += i * loops_[2].result + j * loops_[1].result + k * loops_[0].result;
          function(lines);
        }
      }
    }
  }

 private:
  struct Loop {
    int64_t count = 1;
    int64_t source = 0;
    int64_t result = 0;
  };
  Lines first_;
  std::array<Loop, kDims - 2> loops_;
  bool ascends_ = true;
};

}  // namespace fastpool::cpu
