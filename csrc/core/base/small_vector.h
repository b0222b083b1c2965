// A vector that holds its first few items in place, since allocating is much of a small call. It
// takes the place of c10's, whose growth is a function in torch's libraries.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <utility>

namespace fastpool {

template <class T, size_t kInPlace>
class SmallVector {
 public:
  SmallVector() = default;
  SmallVector(std::initializer_list<T> items) { assign(items); }
  SmallVector(const SmallVector& other) { assign(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) assign(other);
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return items_; }
  const T* data() const { return items_; }
  T* begin() { return items_; }
  const T* begin() const { return items_; }
  T* end() { return items_ + size_; }
  const T* end() const { return items_ + size_; }
  T& operator[](size_t i) { return items_[i]; }
  const T& operator[](size_t i) const { return items_[i]; }
  T& back() { return items_[size_ - 1]; }
  const T& back() const { return items_[size_ - 1]; }

  void clear() { size_ = 0; }

  void reserve(size_t size) {
    if (size > capacity_) grow(size);
  }

  // New items are not zeroed, and may hold what an earlier one did.
  void resize_for_overwrite(size_t size) {
    reserve(size);
    size_ = size;
  }

  void resize(size_t size) {
    const size_t kept = std::min(size, size_);
    resize_for_overwrite(size);
    std::fill(begin() + kept, end(), T{});
  }

  T& emplace_back() { return push_for_overwrite() = T{}; }
  // `item` must not be one of its own, which growing would move.
  void push_back(const T& item) { push_for_overwrite() = item; }

 private:
  T& push_for_overwrite() {
    resize_for_overwrite(size_ + 1);
    return back();
  }

  template <class Items>
  void assign(const Items& items) {
    clear();
    resize_for_overwrite(items.size());
    std::copy(items.begin(), items.end(), items_);
  }

  [[gnu::noinline]] void grow(size_t size) {
    capacity_ = std::max(size, 2 * capacity_);
    auto larger = std::make_unique_for_overwrite<T[]>(capacity_);
    std::move(begin(), end(), larger.get());
    on_heap_ = std::move(larger);
    items_ = on_heap_.get();
  }

  std::array<T, kInPlace> in_place_;
  std::unique_ptr<T[]> on_heap_;
  T* items_ = in_place_.data();
  size_t size_ = 0;
  size_t capacity_ = kInPlace;
};

}  // namespace fastpool
