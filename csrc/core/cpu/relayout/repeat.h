// Copies a row of results into the rows after it, which read the same sources.
#pragma once

#include <cstdint>

namespace fastpool::cpu::CPU_CAPABILITY {

void repeat_bytes(uint8_t* first, int64_t width, int64_t step, int64_t copies);

// `copies` counts the first.
template <class T>
void repeat_row(T* first, int64_t width, int64_t step, int64_t copies) {
  repeat_bytes(reinterpret_cast<uint8_t*>(first), width * sizeof(T), step * sizeof(T), copies);
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
