#include "core/cpu/separable/permutations.h"

#include <cmath>
#include <limits>

#include "core/cpu/runtime/bytes.h"
#include "core/cpu/separable/table.h"
#include "core/cpu/vec/shuffle_order.h"

namespace fastpool::cpu {
namespace {

constexpr int kMostLanes = kMostVectorBytes / 2;

// How many places along the axis one load holds.
int64_t loaded_places(Direction to, int64_t row, VectorShape vectors) {
  return int64_t{permuted_vectors(to)} * vectors.lanes / row;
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
  const double tap_cost = reloads ? tuning::kTapsPerReload : 1;
  return (tuning::kTapsPerPermutation + static_cast<double>(taps) * tap_cost) / results;
}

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

  // Appends the item that begins with result `x`, and returns how many results it covers.
  int64_t append(int64_t x) {
    int64_t count = read_windows(x);
    Permutation item{.fewest_taps = windows_[0].taps, .repeats = 1};
    // Backward, the readers repeat after a whole stride.
    const bool forward = to_ == Direction::kForward;
    const int64_t period = forward ? 1 : axis_.stride;
    const int64_t periodic = count / period * period;
    const int64_t alike = axis_.is_regular() ? std::min(last_alike(x) + 1, end_) - x : 0;
    if (periodic > 0 && alike >= 2 * periodic) {
      count = periodic;
      item.repeats = alike / count;
      const int64_t places = forward ? count * axis_.stride : count / axis_.stride;
      item.source_advance = places * all_.row;
      item.code_advance = axis_.codes_are_indices ? places * axis_.weight : 0;
    }
    for (int64_t i = 0; i < count; ++i) {
      item.fewest_taps = std::min(item.fewest_taps, windows_[i].taps);
      item.most_taps = std::max(item.most_taps, windows_[i].taps);
    }
    item.source_at = first_source_ * all_.row;
    item.results = count * all_.row;
    all_.items.push_back(item);
    if (count == table_.results.count) {
      const int64_t loaded_lines = loaded_places_ / std::max<int64_t>(table_.sources.count, 1);
      all_.lines = std::max<int64_t>(std::min(loaded_lines, stored_places_ / count), 1);
    }
    append_lanes(count);
    return count * item.repeats;
  }

 private:
  // Those from `x` on that fit one load and one vector of results.
  int64_t read_windows(int64_t x) {
    int64_t first = table_.sources.count;
    int64_t last = -1;
    int64_t count = 0;
    for (; count < std::min(stored_places_, end_ - x); ++count) {
      const Run& window = windows_[count] =
          run_of(table_, axis_, to_, x + count, vectors_.has_code);
      if (window.taps == 0) continue;
      last = std::max(last, window.first + (all_.reloads ? 0 : window.taps - 1) * table_.step);
      if (last - std::min(first, window.first) >= loaded_places_) break;
      first = std::min(first, window.first);
    }
    first_source_ = last < 0 ? 0 : first;
    return count;
  }

  // Up to this result, the ends of the axis cut off the same taps as they do for `x`.
  int64_t last_alike(int64_t x) const {
    if (to_ == Direction::kForward || axis_.stride == 1) {
      return windows_[0].taps > 0 ? last_with_same_taps(axis_, to_, x, windows_[0].taps) : x;
    }
    const bool has_all_readers = x + axis_.before + axis_.stride >= axis_.extent();
    return has_all_readers ? axis_.start(axis_.output) - 1 : x;
  }

  void append_lanes(int64_t count) {
    const int vector_count = vectors_.has_code ? 4 : 2;
    const size_t start = all_.lanes.size();
    const auto vector_bytes = static_cast<size_t>(vectors_.lanes) * vectors_.lane_bytes;
    all_.lanes.resize_for_overwrite(start + vector_count * vector_bytes);
    std::byte* const out = all_.lanes.data() + start;
    std::memset(out, 0, vector_count * vector_bytes);
    for_signed_size(vectors_.lane_bytes, [&]<class Bits>() {
      int64_t lane = 0;
      const auto write = [&](int vector, int64_t value) {
        const auto bits = static_cast<Bits>(value);
        std::memcpy(out + vector * vector_bytes + lane * sizeof(Bits), &bits, sizeof(Bits));
      };
      for (int64_t line = 0; line < all_.lines; ++line) {
        for (int64_t i = 0; i < count; ++i) {
          const Run& window = windows_[i];
          const int64_t place = line * table_.sources.count + window.first - first_source_;
          for (int64_t element = 0; element < all_.row; ++element, ++lane) {
            write(0, place * all_.row + element);
            write(1, window.taps);
            if (!vectors_.has_code) continue;
            write(2, window.code);
            write(3, window.code_step);
          }
        }
      }
    });
  }

  const Table& table_;
  Permutations& all_;
  const Axis<int64_t>& axis_;
  Direction to_;
  VectorShape vectors_;
  int64_t end_, loaded_places_, stored_places_;
  std::array<Run, kMostLanes> windows_;
  int64_t first_source_ = 0;
};

}  // namespace

bool can_permute(const Axis<int64_t>& axis, Direction to, int64_t row, VectorShape vectors) {
  return vectors.permute() && row > 0 && 2 * row <= vectors.lanes &&
         axis.most_taps(to) <= std::numeric_limits<int16_t>::max();
}

double permuting_cost(const Axis<int64_t>& axis, Direction to, int64_t row, VectorShape vectors) {
  return std::min(cost_of(axis, to, row, vectors, false), cost_of(axis, to, row, vectors, true));
}

void fill_permutations(Table& table, const Axis<int64_t>& axis, Direction to, int64_t row,
                       VectorShape vectors) {
  Permutations& all = table.permutations;
  all.row = row;
  all.reloads = cost_of(axis, to, row, vectors, true) < cost_of(axis, to, row, vectors, false);
  all.lines = 1;
  all.items.clear();
  all.lanes.clear();
  PermutationWriter writer(table, axis, to, vectors);
  for (int64_t done = 0; done < table.results.count;)
    done += writer.append(table.results.first + done);
}

}  // namespace fastpool::cpu
