// Temporary memory for one thread.
#pragma once

#include <c10/util/SmallVector.h>

#include <cstdint>

namespace fastpool::cpu {

constexpr int kMostVectorBytes = 64;

class Bytes {
 public:
  // Aligned for any vector. Forgets what it held.
  uint8_t* with_room(int64_t count) {
    storage_.clear();
    storage_.resize_for_overwrite(count + kMostVectorBytes);
    return storage_.data() + -reinterpret_cast<uintptr_t>(storage_.data()) % kMostVectorBytes;
  }

 private:
  c10::SmallVector<uint8_t, 0> storage_;  // std::vector would zero it
};

}  // namespace fastpool::cpu
