#include "core/cpu/scatter/band_windows.h"

#include <numeric>

#include "core/cpu/runtime/bytes.h"
#include "core/cpu/scatter/distances.h"
#include "core/cpu/tuning.h"

namespace fastpool::cpu {

BandWindows::BandWindows(const Problem& problem, const ScatterBands& bands)
    : bands_(bands),
      geometry_(problem.geometry),
      axes_(geometry_.axes),
      has_offsets_(problem.winner_format == Winners::kOffset8) {}

void BandWindows::find(Span<int64_t> planes, int64_t band) {
  Axis<int64_t>& cut = axes_[bands_.axis];
  geometry_.move_to_plane(cut, planes.first);
  const auto [first_row, row_count] = bands_.rows_of(band, cut.input);
  const Span<int64_t> along_cut = bands_.per_plane > 1
                                      ? cut.reach(Direction::kBackward, {first_row, row_count})
                                      : Span<int64_t>{0, cut.output};
  const int64_t row_windows = geometry_.output_plane() / cut.output;
  pixels = {first_row * bands_.row_pixels, row_count * bands_.row_pixels};
  windows = {along_cut.first * row_windows, along_cut.count * row_windows};
  if (windows.count == 0) return;

  const bool has_own_starts = has_offsets_ && geometry_.samples != nullptr;
  const bool is_listed = !has_own_starts && planes.count == listed_planes_ &&
                         along_cut.count == listed_.count &&
                         (along_cut.first == listed_.first || cut.is_regular() || !has_offsets_);
  if (!is_listed) {
    listed_planes_ = planes.count;
    listed_ = along_cut;
    rows.pixels = rows.bases = {0};
    rows_share_winners = false;
    has_own_starts ? list_sampled(planes, along_cut) : list_regular(planes.count, along_cut);
    row_length = std::ssize(columns.bases);
    columns.pixels.resize(row_length + kMostVectorBytes / sizeof(BandPlace));
    columns.bases.resize(columns.pixels.size());
  }
  const int64_t moved = (along_cut.first - listed_.first) * cut.stride;
  first_pixel = static_cast<BandPlace>(moved - first_row) * bands_.row_pixels;
}

// Axes join the columns until those fill some vectors.
template <class Start>
void BandWindows::add_axis(int64_t count, Start start_of, BandPlace base_step,
                           bool shares_winners) {
  const bool has_one_row = rows.bases.size() == 1;
  const int64_t fewest = shares_winners ? tuning::kShortRun : tuning::kFewestScatteredColumns;
  const bool joins =
      has_one_row && bands_.channel_groups == 1 && std::ssize(columns.bases) < fewest;
  if (has_one_row && !joins) rows_share_winners = shares_winners && count > 1;
  Table& table = joins ? columns : rows;
  repeat(table.pixels, {0, count}, start_of);
  repeat(table.bases, {0, count}, [&](int64_t i) { return i * base_step; });
}

[[gnu::flatten]] void BandWindows::list_regular(int64_t planes, Span<int64_t> along_cut) {
  columns.pixels.clear();
  columns.pixels.resize(bands_.channels);
  columns.bases.resize(bands_.channels);
  std::ranges::iota(columns.bases, 0);
  BandPlace pitch = 1;
  for (int a = kWidth; a >= kDepth; pitch *= axes_[a--].input) {
    const Axis<int64_t> axis = axes_[a].known_unsampled();
    const Span<int64_t> span = a == bands_.axis ? along_cut : Span<int64_t>{0, axis.output};
    const bool shares_winners =
        axis.dilation == 1 &&
        static_cast<double>(axis.kernel) >= tuning::kFewestMergedStrides * axes_[a].mean_stride();
    const auto start_of = [&](int64_t i) {
      return has_offsets_ ? static_cast<BandPlace>(axis.start(span.first + i)) * pitch : 0;
    };
    if (span.count > 1 || axis.before > 0 || span.first > 0) {
      add_axis(span.count, start_of, 0, shares_winners);
    }
  }
  if (planes > 1)
    add_axis(planes, [](int64_t) { return 0; }, pixels.count * bands_.channels, false);
}

// Each plane has its own windows, so they are all one row.
[[gnu::flatten]] void BandWindows::list_sampled(Span<int64_t> planes, Span<int64_t> along_cut) {
  columns.pixels.resize_for_overwrite(planes.count * windows.count);
  columns.bases.resize_for_overwrite(columns.pixels.size());
  WindowStarts<BandPlace>& starts = starts_ ? *starts_ : starts_.emplace(geometry_, 1);
  starts.choose_windows(bands_.axis, along_cut);
  BandPlace* pixel = columns.pixels.data();
  for (int64_t plane = 0; plane < planes.count; ++plane) {
    starts.move_to(planes.first + plane);
    for (const BandPlace slice : starts[kDepth]) {
      for (const BandPlace row : starts[kHeight]) {
        pixel = shifted(starts[kWidth].data(), std::ssize(starts[kWidth]), slice + row, pixel);
      }
    }
    std::fill_n(columns.bases.data() + plane * windows.count, windows.count, plane * pixels.count);
  }
}

}  // namespace fastpool::cpu
