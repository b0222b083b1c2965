// Kernels read a source where it lies, unless its packs cannot be loaded whole. It is then copied.
#include "core/cuda/staging.h"

#include "core/cuda/device/access.h"
#include "core/cuda/device/launch.h"
#include "core/cuda/plan.h"
#include "core/operands.h"
#include "core/window/taps.h"

namespace fastpool::cuda {
namespace {

template <class I, class Bits>
struct Copy {
  using Index = I;
  const Bits* from;
  Bits* to;
  Grid<int64_t> geometry;
  int64_t channel_stride;
  Divider<Index> channels;
  Places<Index> places;

  FASTPOOL_INLINE void operator()(Index at) const {
    Index plane = at;
    const Index channel = channels.peel(plane);
    const PerAxis<Index> place = places.peel(plane);
    int64_t offset = geometry.first_of(plane, 0).strided + channel * channel_stride;
    FASTPOOL_UNROLL
    for (int a = 0; a < kAxes; ++a) offset += geometry.steps[a].strided * place[a];
    to[at] = from[offset];
  }
};

bool is_aligned(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % tuning::kPackBytes == 0;
}

int pack_of(const Problem& problem) {
  int pack = 1;
  for_any_type(problem.dtype, [&]<class T>() { pack = kPackElements<T>; });
  return pack;
}

}  // namespace

bool is_readable_in_place(const Problem& problem) {
  const Strides strides = problem.source_strides();
  const int pack = pack_of(problem);
  if (!strides.suit_vectors(problem.geometry, problem.direction)) return false;
  // Taps in the padding lie some steps outside the plane, and their offsets must fit 32 bits too.
  for (int a = 0; a < kAxes && problem.strides != nullptr; ++a) {
    const bool has_steps = problem.geometry.axes[a].sources(problem.direction) > 1;
    if (has_steps && strides.axes[a] > kLongestNarrowRow) return false;
  }
  if (!may_load_packs(problem, pack)) return true;
  const View view = source_view(problem);
  bool fits = is_aligned(problem.source);
  for (size_t d = 1; view.dimension(d).size > 1; ++d)
    fits = fits && view.dimension(d).stride % pack == 0;
  return fits;
}

Problem with_source_in(void* buffer, Problem problem, Runtime& runtime) {
  const Geometry<int64_t>& geometry = problem.geometry;
  const Direction to = problem.direction;
  const int64_t count = geometry.source_count(to);
  const auto copy = [&]<class Index, class Bits>() {
    const auto& [depth, height, width] = geometry.axes;
    launch(
        Copy<Index, Bits>{
            static_cast<const Bits*>(problem.source), static_cast<Bits*>(buffer), grid_of(problem),
            problem.source_strides().channel, Divider(static_cast<Index>(geometry.inner)),
            Places<Index>({depth.sources(to), height.sources(to), width.sources(to)})},
        count, runtime);
  };
  for_signed_size(size_of(problem.dtype), [&]<class Bits>() {
    count <= kNarrowLimit ? copy.template operator()<int32_t, Bits>()
                          : copy.template operator()<int64_t, Bits>();
  });
  problem.source = buffer;
  problem.strides = nullptr;
  return problem;
}

Problem with_aligned_companions(Problem problem, Runtime& runtime) {
  const bool has_packs = has_channel_packs(problem, pack_of(problem));
  for (const Operand& operand : operands_of(problem)) {
    const bool is_packed = has_packs || !operand.has_source_shape;
    if (operand.is_written || operand.address == &problem.source || !is_packed ||
        is_aligned(*operand.address))
      continue;
    const int64_t bytes = problem.geometry.outer * operand.plane_bytes();
    void* const copy = runtime.allocate(bytes);
    copy_bytes(copy, *operand.address, bytes, runtime);
    *operand.address = copy;
  }
  return problem;
}

}  // namespace fastpool::cuda
