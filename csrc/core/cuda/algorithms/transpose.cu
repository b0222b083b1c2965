// Converts between layouts through shared memory, so that neighbouring threads touch neighbouring
// elements on both sides. torch's own copy has that on one side only.
#include "core/base/element.h"
#include "core/cuda/device/launch.h"
#include "core/cuda/device/narrow.h"
#include "core/cuda/kernels.h"

namespace fastpool::cuda {
namespace {

// The result is a batch of matrices. In the source, the elements of a column lie side by side.
template <class Bits>
class Transposition {
  using Index = int32_t;

 public:
  // Narrower elements would share a bank.
  using State = std::conditional_t<(sizeof(Bits) > 4), Bits, int32_t>;
  static constexpr int kPhases = 2;

  struct Part {
    const Bits* from;
    Bits* to;
    Index rows, columns;
  };

  Transposition(const View& view, void* to)
      : from_(reinterpret_cast<const Bits*>(view.address_of(0))),
        to_(static_cast<Bits*>(to)),
        columns_(view.dimension(0)),
        rows_(view.dimension(1)),
        matrices_(view.dimension(2)) {
    // A tile is longer on one side where a matrix is short on the other.
    const auto evenly = [](int64_t size, int64_t most) {
      return Divider(static_cast<Index>(ceil_div(size, ceil_div(size, most))));
    };
    const int64_t area = int64_t{tuning::kTileThreads} * tuning::kTransposedBatch;
    tile_columns_ = evenly(columns_.size, area / std::min(rows_.size, 2 * kWarp));
    tile_rows_ = evenly(rows_.size, area / tile_columns_.divisor());
    column_parts_ = Divider(ceil_div(static_cast<Index>(columns_.size), tile_columns_.divisor()));
    row_parts_ = Divider(ceil_div(static_cast<Index>(rows_.size), tile_rows_.divisor()));
  }

  int64_t blocks() const { return matrices_.size * row_parts_.divisor() * column_parts_.divisor(); }
  int64_t states() const { return int64_t{tile_columns_.divisor()} * pitch(); }

  FASTPOOL_INLINE Part part(Index block) const {
    const int64_t row = row_parts_.peel(block) * int64_t{tile_rows_.divisor()};
    const int64_t column = column_parts_.peel(block) * int64_t{tile_columns_.divisor()};
    return {from_ + block * matrices_.stride + column * columns_.stride + row,
            to_ + (block * rows_.size + row) * columns_.size + column,
            static_cast<Index>(std::min<int64_t>(tile_rows_.divisor(), rows_.size - row)),
            static_cast<Index>(std::min<int64_t>(tile_columns_.divisor(), columns_.size - column))};
  }

  FASTPOOL_INLINE void operator()(int phase, const Part& part, Index item, State* shared) const {
    const auto for_each_element = [&](auto visit) {
      FASTPOOL_UNROLL
      for (int i = 0; i < tuning::kTransposedBatch; ++i) {
        Index slow = item + i * tuning::kTileThreads;
        const Index fast = (phase == 0 ? tile_rows_ : tile_columns_).peel(slow);
        const Index row = phase == 0 ? fast : slow;
        const Index column = phase == 0 ? slow : fast;
        if (row < part.rows && column < part.columns) visit(i, row, column);
      }
    };
    if (phase == 0) {
      // All the loads are in flight before the first is used.
      Bits loaded[tuning::kTransposedBatch]{};
      for_each_element([&](int i, Index row, Index column) {
        loaded[i] = part.from[column * static_cast<Index>(columns_.stride) + row];
      });
      for_each_element(
          [&](int i, Index row, Index column) { shared[column * pitch() + row] = loaded[i]; });
    } else {
      for_each_element([&](int /*i*/, Index row, Index column) {
        part.to[row * static_cast<Index>(columns_.size) + column] =
            static_cast<Bits>(shared[column * pitch() + row]);
      });
    }
  }

  std::array<Index, kPhases> items{tuning::kTileThreads, tuning::kTileThreads};

 private:
  // An odd one puts the elements of a row in different banks.
  FASTPOOL_INLINE Index pitch() const { return tile_rows_.divisor() | 1; }

  const Bits* from_;
  Bits* to_;
  Dimension columns_, rows_, matrices_;
  Divider<Index> tile_rows_, tile_columns_, row_parts_, column_parts_;
};

}  // namespace

bool copy_transposed(const View& view, void* to, Runtime& runtime) {
  const Dimension columns = view.dimension(0);
  const int64_t matrix = columns.size * view.dimension(1).size;
  const bool fits = view.needs_transposing() && view.dimension(3).size == 1 &&
                    std::max(view.size(), columns.size * columns.stride) <= kNarrowLimit;
  if (!fits || view.size() == 0 || matrix < tuning::kFewestTransposed) return false;
  for_signed_size(view.element_bytes(), [&]<class Bits>() {
    const Transposition<Bits> kernel(view, to);
    launch_phases(kernel, kernel.blocks(), kernel.states(), runtime);
  });
  return true;
}

}  // namespace fastpool::cuda
