// The table of the pass in permute.h: which lane of a load each lane of the results takes.
#pragma once

#include "core/base/small_vector.h"
#include "core/cpu/separable/passes.h"

namespace fastpool::cpu {

struct Table;

// A forward usually has more sources than results, so it permutes two vectors of them at once.
constexpr int permuted_vectors(Direction to) {
  return to == Direction::kForward ? 2 : 1;
}

// One vector of results, and the later ones whose windows lie in the same way. It counts elements.
struct Permutation {
  int64_t source_at;
  int64_t results;
  int64_t fewest_taps, most_taps;
  int64_t repeats;
  int64_t source_advance, code_advance;  // from one repeat to the next
};

struct Permutations {
  int64_t row = 1;  // the elements at each place on a line
  // Each tap has loads of its own, where whole windows would leave too little room in one.
  bool reloads = false;
  // Short lines that touch share a vector, up to this many.
  int64_t lines = 1;
  SmallVector<Permutation, 3> items;
  // For each item, vectors of the place of each result's first tap and of its number of taps. A
  // reducer with codes has two more: that tap's code, and what each further tap adds to it.
  SmallVector<std::byte, 512> lanes;
};

// How many whole lines of these lengths one permutation can take.
int64_t lines_in_vector(int64_t sources, int64_t results, Direction to, int64_t row,
                        VectorShape vectors);

bool can_permute(const Axis<int64_t>& axis, Direction to, int64_t row, VectorShape vectors);

// The time for one result's row, in that of one tap on a vector, if `lines` share a table.
double permuting_cost(const Axis<int64_t>& axis, Direction to, int64_t row, VectorShape vectors,
                      int64_t lines);

void fill_permutations(Table& table, const Axis<int64_t>& axis, Direction to, const Pass& pass,
                       VectorShape vectors);

}  // namespace fastpool::cpu
