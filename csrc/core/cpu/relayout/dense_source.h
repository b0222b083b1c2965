// Lets an algorithm that wants dense elements read any source, a small part at a time. A part that
// is dense already stays where it is, and another is copied into one thread's cache.
#pragma once

#include "core/cpu/relayout/copy.h"
#include "core/cpu/runtime/bytes.h"
#include "core/cpu/runtime/cache_hooks.h"
#include "core/cpu/separable/box.h"

namespace fastpool::cpu {

// Elements are numbered as in a dense copy. An address is good until the next call.
class DenseSource {
 public:
  // The caller may also load `margin` elements before and after a part.
  explicit DenseSource(const Problem& problem, int64_t margin = 0);

  const uint8_t* holding(Span<int64_t> elements);
  // Of what lies between its first element and its last, only the box is sure to be there.
  const uint8_t* holding_box(const Box& box);

  const View& view() const { return view_; }
  // Whether the margins around these offsets in memory belong to the source too.
  bool has_room_around(Span<int64_t> offsets) const {
    return offsets.first >= margin_ && offsets.first + offsets.count + margin_ <= reach_;
  }

 private:
  bool is_in_place(Span<int64_t> elements) const;
  uint8_t* room_for(int64_t elements);
  void copy(Span<int64_t> elements, void* to) const;

  View view_;
  const CacheHooks* hooks_;  // if they change the source
  int64_t margin_, reach_;
  Bytes buffer_;
};

}  // namespace fastpool::cpu
