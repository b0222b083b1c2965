#include "core/cpu/relayout/repeat.h"

#include <algorithm>
#include <cstring>

#include "core/base/fast_division.h"
#include "core/cpu/tuning.h"
#include "core/cpu/vec/shuffle.h"

namespace fastpool::cpu::CPU_CAPABILITY {
namespace {

// For a long piece memcpy uses `rep movsb`, which is slow between unaligned neighbours.
void copy_piece(const uint8_t* from, uint8_t* to, int64_t bytes) {
  if (bytes < kVectorBytes) {
    std::memcpy(to, from, bytes);
    return;
  }
  const auto copy = [&](int64_t at) { Vectorized<uint8_t>::loadu(from + at).store(to + at); };
  const int64_t last = bytes - kVectorBytes;
#pragma GCC unroll 4
  for (int64_t at = 0; at < last; at += kVectorBytes) copy(at);
  copy(last);
}

}  // namespace

[[gnu::flatten]] void repeat_bytes(uint8_t* first, int64_t width, int64_t step, int64_t copies) {
  // Short rows that touch go in ever longer pieces.
  const int64_t most = step == width ? ceil_div(tuning::kRepeatedBytes, width) : 1;
  for (int64_t done = 1; done < copies;) {
    const int64_t rows = std::min({done, most, copies - done});
    copy_piece(first, first + done * step, rows * width);
    done += rows;
  }
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
