// All that the core library offers. It imports no symbol of torch's and this header includes none
// of its files, so one build of the core serves every torch.
//
// The caller checks a problem: kernels trust everything but the contents of the tensors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "core/fusion/fusion.h"
#include "core/window/divisor.h"
#include "core/window/geometry.h"
#include "core/window/strides.h"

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

namespace cpu {
class CacheHooks;
}

enum class Reduction : uint8_t { kExtreme, kSum, kLp };

// Where one call runs, and its source of temporary memory, which lasts until its work is done.
class Runtime {
 public:
  virtual ~Runtime() = default;
  virtual void* allocate(size_t bytes) = 0;
  void* stream = nullptr;
};

// The CPU kernels start no threads of their own. This must be given before any of them runs.
struct Threads {
  using Work = void (*)(const void* context, int64_t begin, int64_t end);
  void (*parallel_for)(int64_t begin, int64_t end, int64_t grain, Work work, const void* context);
  int (*count)();
  bool (*is_in_parallel_for)();
};
FASTPOOL_API void use_threads(const Threads& threads);

struct Problem {
  Geometry<int64_t> geometry;
  int64_t sample_outer = 1;  // the outer indices of one sample of the batch
  Direction direction = Direction::kForward;
  Reduction reduction = Reduction::kExtreme;
  Dtype dtype = Dtype::kFloat32;

  // Forward, the input and the output; backward, their gradients the other way round.
  const void* source = nullptr;
  void* result = nullptr;
  // Null if the source is dense, as every other tensor is.
  const Strides* strides = nullptr;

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

  // A max may have a fusion. With a norm, the forward may also write `winning_inputs`, and the
  // backward reads those and the forward's `input`. Every tensor is then dense, and aligned to 16
  // bytes. Without one, the winner of a window whose activation passes no gradient is dropped, and
  // the backward is a plain max's.
  const Fusion* fusion = nullptr;
  void* winning_inputs = nullptr;

  // Set by the core itself.
  int64_t first_plane = 0;  // of the problem that this is a part of
  const cpu::CacheHooks* hooks = nullptr;

  Strides source_strides() const {
    return strides != nullptr ? *strides : Strides::dense(geometry, direction);
  }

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

// One back end: an instruction set, or CUDA.
struct Kernels {
  void (*pool)(const Problem&, Runtime&);
  // Reads the source at each recorded winner.
  void (*gather)(const Problem&, Runtime&);
  // Returns the address of an index that is out of range, if the host can see one.
  const int64_t* (*unpool)(const Unpooling&, Runtime&);
  // Makes a dense copy, or returns false and leaves that to the caller.
  bool (*copy)(const View&, void* to, Runtime&);
};

struct InstructionSet {
  const char* name;
  const Kernels* kernels;
};

// Those that this processor runs, the fastest last.
FASTPOOL_API std::span<const InstructionSet> instruction_sets();

// At first the fastest.
FASTPOOL_API const Kernels& cpu_kernels();
FASTPOOL_API void use_cpu_kernels(const Kernels& kernels);

// Only in a build with CUDA.
FASTPOOL_API const Kernels& cuda_kernels();

}  // namespace fastpool
