// The windows that reach into one band of a scatter. Their gradients are consecutive, and are seen
// as equal rows of elements, so that one small table serves them all.
#pragma once

#include <optional>

#include "core/base/small_vector.h"
#include "core/cpu/scatter/bands.h"
#include "core/cpu/scatter/window_starts.h"

namespace fastpool::cpu {

// Places in a band. Those of taps outside it wrap around.
using BandPlace = uint32_t;

class BandWindows {
 public:
  using List = SmallVector<BandPlace, 128>;
  // An element has the sum of its row's numbers and its column's.
  struct Table {
    List pixels;  // where the window starts, if the winners are offsets
    List bases;   // the place of the band's first pixel in this plane and channel
  };

  BandWindows(const Problem& problem, const ScatterBands& bands);

  void find(Span<int64_t> planes, int64_t band);

  Span<int64_t> pixels;       // of the band, in each of its planes
  Span<int64_t> windows;      // in each of its planes
  BandPlace first_pixel = 0;  // joins every entry of `pixels`, so that equal bands share a table
  Table rows, columns;        // the columns end with a vector of padding
  int64_t row_length = 0;
  // Windows that lie one row apart often have the same winner.
  bool rows_share_winners = false;

 private:
  template <class Start>
  void add_axis(int64_t count, Start start_of, BandPlace base_step, bool shares_winners);
  void list_regular(int64_t planes, Span<int64_t> along_cut);
  void list_sampled(Span<int64_t> planes, Span<int64_t> along_cut);

  const ScatterBands& bands_;
  const Geometry<int64_t>& geometry_;
  PerAxis<Axis<int64_t>> axes_;
  bool has_offsets_;
  std::optional<WindowStarts<BandPlace>> starts_;
  // What the tables were made for.
  int64_t listed_planes_ = 0;
  Span<int64_t> listed_;
};

}  // namespace fastpool::cpu
