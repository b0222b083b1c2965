// All that a kernel is told. The op layer checks it, so kernels trust everything but the contents
// of the tensors.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/window/divisor.h"
#include "core/window/geometry.h"

namespace fastpool {

enum class Dtype : uint8_t {
  kFloat32,
  kFloat64,
  kFloat16,
  kBFloat16,
  kBool,
  kUInt8,
  kInt8,
  kInt16,
  kInt32,
  kInt64,
};

enum class Reduction : uint8_t { kExtreme, kSum, kLp };

// Where a call runs, and its source of temporary memory, which lasts until the call's work is done.
class Device {
 public:
  virtual ~Device() = default;
  virtual void* allocate(size_t bytes) = 0;
  void* stream = nullptr;
};

struct Problem {
  Geometry<int64_t> geometry;
  int64_t sample_outer = 1;  // the outer indices of one sample of the batch
  Direction direction = Direction::kForward;
  Reduction reduction = Reduction::kExtreme;
  Dtype dtype = Dtype::kFloat32;

  // Forward, the input and the output; backward, their gradients the other way round.
  const void* source = nullptr;
  void* result = nullptr;

  // Extremes.
  bool smallest = false;
  bool by_magnitude = false;  // only with winners
  Winners winner_format = Winners::kNone;
  void* winners = nullptr;

  // Sums and Lp.
  Divisor divisor;

  // Lp. Its forward may also write the results as float32 or wider, before they are rounded. Its
  // backward reads those `norms`, and the forward's input.
  double power = 1;
  const void* input = nullptr;
  void* norms = nullptr;

  // Whether results are sums. Their order must then not depend on `geometry.outer`, so that a
  // sample has the same bits in any batch.
  bool adds() const {
    return reduction != Reduction::kExtreme ||
           (direction == Direction::kBackward &&
            geometry.any_axis([](const auto& axis) { return axis.overlaps(); }));
  }
};

// Unpooling forward puts each of a plane's `pooled` values at its index among `unpooled` zeros.
struct Unpooling {
  int64_t outer = 1;
  int64_t inner = 1;
  int64_t pooled = 1;
  int64_t unpooled = 1;
  Direction direction = Direction::kForward;
  Dtype dtype = Dtype::kFloat32;
  const void* source = nullptr;
  void* result = nullptr;
  const int64_t* indices = nullptr;
  // The factors of `pooled` and `unpooled`.
  PerAxis<int64_t> pooled_sizes{1, 1, 1};
  PerAxis<int64_t> unpooled_sizes{1, 1, 1};
};

// `to[column * to_pitch + row] = from[row * from_pitch + column]`
struct Transposition {
  size_t element_bytes = 0;
  int64_t rows = 0;
  int64_t columns = 0;
  const void* from = nullptr;
  int64_t from_pitch = 0;
  void* to = nullptr;
  int64_t to_pitch = 0;
  const void* wanted_next = nullptr;  // as many bytes from here on are prefetched meanwhile
};

// One back end: an instruction set, or CUDA.
struct Kernels {
  void (*pool)(const Problem&, Device&);
  // Reads the source at each recorded winner.
  void (*gather)(const Problem&, Device&);
  // Returns the address of an index that is out of range, if the host can see one.
  const int64_t* (*unpool)(const Unpooling&, Device&);
  // On the calling thread. Without it, torch makes the copies between layouts.
  void (*transpose)(const Transposition&) = nullptr;
};

}  // namespace fastpool
