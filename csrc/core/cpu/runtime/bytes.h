// Temporary memory for one thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>

namespace fastpool::cpu {

constexpr int kMostVectorBytes = 64;

class Bytes {
 public:
  // Aligned for any vector. Forgets what it held.
  uint8_t* with_room(int64_t count) {
    if (count > capacity_) {
      capacity_ = std::max(count, 2 * capacity_);
      storage_ = std::make_unique_for_overwrite<uint8_t[]>(capacity_ + kMostVectorBytes);
    }
    return storage_.get() + -reinterpret_cast<uintptr_t>(storage_.get()) % kMostVectorBytes;
  }

 private:
  std::unique_ptr<uint8_t[]> storage_;
  int64_t capacity_ = -1;
};

}  // namespace fastpool::cpu
