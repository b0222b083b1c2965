#include "core/cpu/separable/permutations.h"

#include <cmath>
#include <limits>

#include "core/cpu/runtime/bytes.h"
#include "core/cpu/separable/table.h"
#include "core/cpu/vec/shuffle_order.h"

namespace fastpool::cpu {
namespace {

// How many places along the axis one load holds.
int64_t loaded_places(Direction to, int64_t row, VectorShape vectors) {
  return int64_t{permuted_vectors(to)} * vectors.lanes / row;
}

double vector_cost(int64_t taps, bool reloads, VectorShape vectors) {
  const double tap = reloads ? tuning::kTapsPerReload : 1;
  return (tuning::kTapsPerPermutation + static_cast<double>(taps) * tap) *
         (vectors.are_widest() ? 1 : tuning::kNarrowPermutationFactor);
}

double cost_of(const Axis<int64_t>& axis, Direction to, int64_t row, VectorShape vectors,
               bool reloads) {
  const int64_t taps = axis.most_taps(to);
  const int64_t spare =
      loaded_places(to, row, vectors) - 1 - (reloads ? 0 : taps - 1) * axis.step(to);
  if (spare < 0) return std::numeric_limits<double>::infinity();
  const double ratio = to == Direction::kForward ? axis.mean_stride() : 1 / axis.mean_stride();
  const double results = std::min(std::floor(static_cast<double>(spare) / ratio) + 1,
                                  std::floor(vectors.lanes / static_cast<double>(row)));
  return vector_cost(taps, reloads, vectors) / results;
}

template <class Bits, bool kHasCode>
class PermutationWriter {
 public:
  PermutationWriter(Table& table, const Axis<int64_t>& axis, Direction to, VectorShape vectors)
      : table_(table),
        all_(table.permutations),
        axis_(axis),
        to_(to),
        vectors_(vectors),
        end_(table.results.first + table.results.count),
        loaded_places_(loaded_places(to, all_.row, vectors)),
        stored_places_(vectors.lanes / all_.row) {}

  [[gnu::flatten]] void write() {
    for (int64_t x = table_.results.first; x < end_;) x += append(x);
  }

 private:
  // Appends the item that begins with result `x`, and returns how many results it covers.
  int64_t append(int64_t x) {
    int64_t count = read_windows(x);
    Permutation& item = all_.items.emplace_back();
    find_repeats(item, x, count);
    item.fewest_taps = *std::min_element(&taps_[0], &taps_[count]);
    item.most_taps = *std::max_element(&taps_[0], &taps_[count]);
    item.source_at = first_source_ * all_.row;
    item.results = count * all_.row;
    if (count == table_.results.count) {
      all_.lines = std::max<int64_t>(
          lines_in_vector(table_.sources.count, count, to_, all_.row, vectors_), 1);
    }
    append_lanes(count);
    return count * item.repeats;
  }

  // Those from `x` on that fit one load and one vector of results.
  int64_t read_windows(int64_t x) {
    const int64_t most = std::min(stored_places_, end_ - x);
    const int64_t step = all_.reloads ? 0 : table_.step;
    int64_t first = table_.sources.count;
    int64_t last = -1;
    int64_t count = 0;
    for (; count < most; ++count) {
      const Run window = run_of(table_, axis_, to_, x + count, kHasCode);
      firsts_[count] = window.first;
      taps_[count] = static_cast<Bits>(window.taps);
      codes_[count] = static_cast<Bits>(window.code);
      code_steps_[count] = static_cast<Bits>(window.code_step);
      if (window.taps == 0) continue;
      last = std::max(last, window.first + (window.taps - 1) * step);
      if (last - std::min(first, window.first) >= loaded_places_) break;
      first = std::min(first, window.first);
    }
    first_source_ = last < 0 ? 0 : first;
    return count;
  }

  // May shorten `count`, so that a repeat begins where the readers of a backward begin again.
  void find_repeats(Permutation& item, int64_t x, int64_t& count) const {
    const auto repeat_until = [&](int64_t last, int64_t results) {
      item.repeats =
          results > 0 ? std::max<int64_t>((std::min(last + 1, end_) - x) / results, 1) : 1;
      return item.repeats > 1;
    };
    item.repeats = 1;
    if (end_ - x <= count) return;
    const bool forward = to_ == Direction::kForward;
    const int64_t period = forward ? 1 : axis_.stride;
    if (axis_.is_regular() && repeat_until(last_alike(x), count / period * period)) {
      count = count / period * period;
      const int64_t places = forward ? count * axis_.stride : count / period;
      item.source_advance = places * all_.row;
      item.code_advance = axis_.codes_are_indices ? places * axis_.weight : 0;
    } else if (!forward && axis_.dilation == 1 && firsts_[0] == firsts_[count - 1]) {
      repeat_until(last_with_same_readers(axis_, x), count);
      item.code_advance = count * axis_.weight;
    }
  }

  // Up to this result, the ends of a regular axis cut off the same taps as they do for `x`.
  int64_t last_alike(int64_t x) const {
    if (to_ == Direction::kForward || axis_.stride == 1) {
      return taps_[0] > 0 ? last_with_same_taps(axis_, to_, x, taps_[0]) : x;
    }
    const bool has_all_readers = x + axis_.before + axis_.stride >= axis_.extent();
    return has_all_readers ? axis_.start(axis_.output) - 1 : x;
  }

  void append_lanes(int64_t count) {
    constexpr int kVectors = kHasCode ? 4 : 2;
    const int64_t lanes = vectors_.lanes;
    const int64_t row = all_.row;
    std::array<Bits, kVectors * kMostLanes> vectors{};
    for (int64_t line = 0, lane = 0; line < all_.lines; ++line) {
      for (int64_t i = 0; i < count; ++i) {
        const int64_t place = line * table_.sources.count + firsts_[i] - first_source_;
        for (int64_t element = 0; element < row; ++element, ++lane) {
          vectors[lane] = static_cast<Bits>(place * row + element);
          vectors[lanes + lane] = taps_[i];
          if constexpr (kHasCode) {
            vectors[2 * lanes + lane] = codes_[i];
            vectors[3 * lanes + lane] = code_steps_[i];
          }
        }
      }
    }
    const size_t start = all_.lanes.size();
    const size_t bytes = kVectors * lanes * sizeof(Bits);
    all_.lanes.resize_for_overwrite(start + bytes);
    std::memcpy(all_.lanes.data() + start, vectors.data(), bytes);
  }

  static constexpr size_t kMostLanes = kMostVectorBytes / sizeof(Bits);

  const Table& table_;
  Permutations& all_;
  const Axis<int64_t> axis_;
  Direction to_;
  VectorShape vectors_;
  int64_t end_, loaded_places_, stored_places_;
  int64_t first_source_ = 0;
  // Of the windows that were read last, with one to spare so that their end has an address.
  std::array<int64_t, kMostLanes + 1> firsts_;
  std::array<Bits, kMostLanes + 1> taps_, codes_, code_steps_;
};

}  // namespace

int64_t lines_in_vector(int64_t sources, int64_t results, Direction to, int64_t row,
                        VectorShape vectors) {
  return std::min(loaded_places(to, row, vectors) / std::max<int64_t>(sources, 1),
                  vectors.lanes / (results * row));
}

bool can_permute(const Axis<int64_t>& axis, Direction to, int64_t row, VectorShape vectors) {
  return vectors.permute() && row > 0 && 2 * row <= vectors.lanes &&
         axis.most_taps(to) <= std::numeric_limits<int16_t>::max();
}

double permuting_cost(const Axis<int64_t>& axis, Direction to, int64_t row, VectorShape vectors,
                      int64_t lines) {
  if (const int64_t shared = lines_in_vector(axis.sources(to), axis.results(to), to, row, vectors);
      shared > 1) {
    return vector_cost(axis.most_taps(to), false, vectors) /
           static_cast<double>(shared * axis.results(to));
  }
  // The table has each result of an axis with no short period, or the ends of long runs of them.
  const double vectors_per_window = axis.mean_stride() * static_cast<double>(row) / vectors.lanes;
  double listed = to == Direction::kForward ? 1 : std::min(2 / vectors_per_window, 1.0);
  if (axis.is_regular() && (to == Direction::kForward || vectors_per_window <= 1)) listed = 0;
  return std::min(cost_of(axis, to, row, vectors, false), cost_of(axis, to, row, vectors, true)) +
         listed * (tuning::kTapsPerListedResult + static_cast<double>(row)) /
             static_cast<double>(lines);
}

void fill_permutations(Table& table, const Axis<int64_t>& axis, Direction to, const Pass& pass,
                       VectorShape vectors) {
  Permutations& all = table.permutations;
  all.row = pass.row;
  all.reloads = pass.merges || cost_of(axis, to, pass.row, vectors, true) <
                                   cost_of(axis, to, pass.row, vectors, false);
  all.lines = 1;
  all.items.clear();
  all.lanes.clear();
  for_signed_size(vectors.lane_bytes, [&]<class Bits>() {
    vectors.has_code ? PermutationWriter<Bits, true>(table, axis, to, vectors).write()
                     : PermutationWriter<Bits, false>(table, axis, to, vectors).write();
  });
}

}  // namespace fastpool::cpu
