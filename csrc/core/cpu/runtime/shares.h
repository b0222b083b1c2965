// Shares work out among threads. Cores are seldom equally fast, so a thread that has finished its
// own part takes over what is left of the others'.
#pragma once

#include <c10/util/FunctionRef.h>

#include <optional>

#include "core/window/axis.h"

namespace fastpool::cpu {

// One thread's view of the items that are left.
class Shares {
 public:
  struct Part {
    int64_t next = 0;
    int64_t end = 0;
    int64_t rest_of_cache_line[6];
  };

  Shares(Part* parts, int64_t count, int64_t own, int64_t least)
      : parts_(parts), count_(count), current_(own), unvisited_(count), least_(least) {}

  // Consecutive items that no other thread gets.
  std::optional<Span<int64_t>> take();

  template <class Function>
  void for_each_item(Function function) {
    while (const auto share = take()) {
      for (int64_t i = 0; i < share->count; ++i) function(share->first + i);
    }
  }

 private:
  Part* parts_;
  int64_t count_, current_, unvisited_, least_;
};

// Calls `work` on each thread that `items` keep busy, given that `grain` of them pay for one.
void share_out(int64_t items, int64_t grain, c10::function_ref<void(Shares&)> work);

}  // namespace fastpool::cpu
