// Elements anywhere in memory, in the order that a dense copy would hold them.
#pragma once

#include <cstdint>

#include "core/base/small_vector.h"

namespace fastpool {

struct Dimension {
  int64_t size = 1;
  int64_t stride = 0;
};

class View {
 public:
  View(const void* first, int64_t element_bytes) : first_(first), element_bytes_(element_bytes) {}

  // From the innermost outwards. A dimension that continues the last one merges with it.
  void add(Dimension dimension) {
    if (dimension.size == 1) return;
    if (!dimensions_.empty() &&
        dimension.stride == dimensions_.back().stride * dimensions_.back().size) {
      dimensions_.back().size *= dimension.size;
    } else {
      dimensions_.push_back(dimension);
    }
  }

  // Takes the innermost `size` elements off as one dimension, if they are evenly spaced. One
  // element has no stride, and leaves `stride` as it is.
  bool take(int64_t size, int64_t& stride) {
    if (size == 1) return true;
    const Dimension first = dimension(0);
    if (first.size % size != 0) return false;
    stride = first.stride;
    View rest(first_, element_bytes_);
    rest.add({first.size / size, first.stride * size});
    for (size_t d = 1; d < dimensions_.size(); ++d) rest.add(dimensions_[d]);
    dimensions_ = rest.dimensions_;
    return true;
  }

  int64_t element_bytes() const { return element_bytes_; }
  Dimension dimension(size_t d) const {
    return d < dimensions_.size() ? dimensions_[d] : Dimension{};
  }

  int64_t size() const {
    int64_t product = 1;
    for (const Dimension& dimension : dimensions_) product *= dimension.size;
    return product;
  }

  // From the first element in memory to just past the last.
  int64_t reach() const {
    int64_t last = 0;
    for (const Dimension& dimension : dimensions_) last += (dimension.size - 1) * dimension.stride;
    return last + 1;
  }

  // How many elements at a time lie side by side.
  int64_t dense_run() const { return dimension(0).stride == 1 ? dimension(0).size : 1; }
  bool is_dense() const { return dense_run() == size(); }
  bool needs_transposing() const { return dimension(0).stride > 1 && dimension(1).stride == 1; }

  int64_t offset_of(int64_t element) const {
    int64_t offset = 0;
    for (const Dimension& dimension : dimensions_) {
      if (element < dimension.size) return offset + element * dimension.stride;
      offset += element % dimension.size * dimension.stride;
      element /= dimension.size;
    }
    return offset;
  }
  const uint8_t* address_of(int64_t element) const {
    return static_cast<const uint8_t*>(first_) + offset_of(element) * element_bytes_;
  }

 private:
  const void* first_;
  int64_t element_bytes_;
  SmallVector<Dimension, 5> dimensions_;
};

}  // namespace fastpool
