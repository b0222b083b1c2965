// SIMD shuffles are cheap within a 16-byte block and dear between blocks. So the even elements of
// two vectors are gathered block by block, reduced in that order, and sorted once at the end.
#pragma once

#include "core/base/element.h"

namespace fastpool::cpu {

constexpr int kBlockBytes = 16;

// Which of the consecutive pairs in two vectors gives lane `lane` its element.
constexpr int unzipped_place(int lane, int lanes, int lane_bytes) {
  const int half_block = kBlockBytes / lane_bytes / 2;
  const int piece = lane / half_block;
  return piece % 2 * (lanes / 2) + piece / 2 * half_block + lane % half_block;
}

// Writes a vector whose lanes are `value_of(element)`, in order or as they are when unzipped.
template <class Function>
void write_lanes(std::byte* out, int lanes, int lane_bytes, bool unzipped, Function value_of) {
  for_signed_size(lane_bytes, [&]<class Bits>() {
    for (int lane = 0; lane < lanes; ++lane, out += sizeof(Bits)) {
      const auto value =
          static_cast<Bits>(value_of(unzipped ? unzipped_place(lane, lanes, sizeof(Bits)) : lane));
      std::memcpy(out, &value, sizeof(value));
    }
  });
}

// A vector of bfloat16 widens most cheaply to its even elements and then its odd ones.
constexpr int twin_place(int lane, int lanes) {
  return lane % (lanes / 2) * 2 + lane / (lanes / 2);
}

}  // namespace fastpool::cpu
