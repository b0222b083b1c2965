// A running sum whose error does not grow with its length, over the `Lanes` of reducer.h.
//
// Terms go to `recent`, at the cost of a plain sum. Every few terms `settle` moves that into
// `settled`, and leaves behind exactly what the move rounded off.
#pragma once

#include "core/base/portability.h"

namespace fastpool {

template <class L>
struct LongSum {
  using Value = typename L::Value;
  Value settled, recent;

  static FASTPOOL_INLINE LongSum none() { return {L::zero(), L::zero()}; }

  FASTPOOL_INLINE void add(Value term) { recent = L::add(recent, term); }

  FASTPOOL_INLINE void merge(const LongSum& other) {
    settled = L::add(settled, other.settled);
    add(other.recent);
  }

  FASTPOOL_INLINE void settle() {
    const Value sum = L::add(settled, recent);
    const Value moved = sum - settled;
    const Value lost = L::add(settled - (sum - moved), recent - moved);
    settled = sum;
    // An infinite sum has lost nothing, but the subtractions say NaN.
    recent = L::keep(L::equal(lost, lost), lost);
  }

  FASTPOOL_INLINE Value total() const { return L::add(settled, recent); }
};

}  // namespace fastpool
