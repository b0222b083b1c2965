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

  int64_t element_bytes() const { return element_bytes_; }
  Dimension dimension(size_t d) const {
    return d < dimensions_.size() ? dimensions_[d] : Dimension{};
  }

  int64_t size() const {
    int64_t product = 1;
    for (const Dimension& dimension : dimensions_) product *= dimension.size;
    return product;
  }

  // How many elements at a time lie side by side.
  int64_t dense_run() const { return dimension(0).stride == 1 ? dimension(0).size : 1; }
  bool is_dense() const { return dense_run() == size(); }
  bool needs_transposing() const { return dimension(0).stride > 1 && dimension(1).stride == 1; }

  const void* address_of(int64_t element) const {
    const auto* address = static_cast<const std::byte*>(first_);
    for (const Dimension& dimension : dimensions_) {
      address += element % dimension.size * dimension.stride * element_bytes_;
      element /= dimension.size;
    }
    return address;
  }

 private:
  const void* first_;
  int64_t element_bytes_;
  SmallVector<Dimension, 5> dimensions_;
};

}  // namespace fastpool
