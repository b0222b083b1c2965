// Folds the rows of one long window as a tree, which bounds a sum's error and the rows in flight.
#pragma once

#include "core/cpu/runtime/threads.h"
#include "core/cpu/separable/fold_rows.h"
#include "core/cpu/separable/stream.h"

namespace fastpool::cpu::CPU_CAPABILITY {

template <class Source, class Sink, class State = typename Sink::State>
void fold_few_rows(const Source& source, const Sink& sink, Rows rows, int64_t result_at,
                   int64_t width) {
  int64_t done = 0;
  if constexpr (kMayStream<Source, Sink>) {
    if (rows.stream_at(width)) {
      done = stream_rows(source, sink, rows, result_at, width);
      if (done == width) return;
      done = std::min(done, width - kLanes<State>);
    }
  }
  rows.at += done;
  fold_rows<kAnyTaps>(source, sink, rows, {.at = result_at + done, .width = width - done});
}

// Short rows stay in cache from one vector to the next, so the lowest two levels of their tree need
// no memory. An extreme has no error to bound, and its two levels may be of any length.
template <class State>
bool fits_register_tree(const Rows& rows, int64_t width) {
  const bool has_two_levels =
      rows.count <= tuning::kBranches * tuning::kBranches ||
      (State::kIs.idempotent && width < kBlockVectors<State> * kLanes<State>);
  return has_two_levels && width <= tuning::kWidestRegisterTree;
}

inline Rows in_branches(Rows rows) {
  rows.branch = ceil_div(rows.count, ceil_div(rows.count, tuning::kBranches));
  return rows;
}

// Folds many rows as a tree, whose shape depends on their number alone. `levels` has room for
// `kBranches` rows at each level below this one.
template <class Source, class Sink>
void fold_tree(Source source, Sink sink, Rows rows, int64_t result_at, int64_t width,
               Scratch<typename Sink::State> levels) {
  if (rows.count <= tuning::kBranches) return fold_few_rows(source, sink, rows, result_at, width);
  using State = typename Sink::State;
  if (rows.count <= tuning::kBranches * tuning::kBranches &&
      fits_register_tree<State>(rows, width)) {
    return fold_few_rows(source, sink, in_branches(rows), result_at, width);
  }
  int64_t branch_rows = tuning::kBranches;
  int64_t depth = 1;
  for (; branch_rows * tuning::kBranches < rows.count; ++depth) branch_rows *= tuning::kBranches;
  const int64_t branches = ceil_div(rows.count, branch_rows);
  branch_rows = ceil_div(rows.count, branches);
  const int64_t pitch = ceil_div<int64_t>(width, kLanes<State>) * kLanes<State>;
  const int64_t level_at = (depth - 1) * tuning::kBranches * pitch;

  const auto fold_branches = [&](int64_t begin, int64_t end, Scratch<State> below) {
    for (int64_t b = begin; b < end; ++b) {
      Rows branch = rows;
      branch.at += b * branch_rows * rows.step;
      branch.code += b * branch_rows * rows.code_step;
      branch.count = std::min(branch_rows, rows.count - b * branch_rows);
      fold_tree(source, levels, branch, level_at + b * pitch, width, below);
    }
  };
  if (threads().is_in_parallel_for() || rows.count * width < 2 * tuning::kThreadElements) {
    fold_branches(0, branches, levels);
  } else {
    parallel_for(0, branches, 1, [&](int64_t begin, int64_t end) {
      Buffer<State> own;
      fold_branches(begin, end, own.with_room(level_at));
    });
  }
  fold_few_rows(levels, sink, {.at = level_at, .count = branches, .step = pitch}, result_at, width);
}

template <class State>
int64_t room_for_levels(int64_t rows, int64_t width) {
  int64_t room = 0;
  for (; rows > tuning::kBranches; rows = ceil_div(rows, tuning::kBranches)) {
    room += tuning::kBranches * (width + kLanes<State>);
  }
  return room;
}

// Narrow rows that touch would leave lanes empty or make short streams, so several at a time are
// folded as one wide row.
template <class Source, class Sink, class State = typename Sink::State>
[[gnu::noinline]] void fold_joined_rows(Source source, Sink sink, Rows rows, int64_t result_at,
                                        int64_t width, Buffer<State>& buffer) {
  constexpr int64_t kJoined = std::max<int64_t>(tuning::kBranches, kLanes<State>);
  Rows wide = rows;
  wide.count /= kJoined;
  wide.step *= kJoined;
  wide.code_step *= kJoined;
  const int64_t parts_at = room_for_levels<State>(wide.count, wide.step);
  const auto scratch = buffer.with_room(parts_at + wide.step);
  fold_tree(source, scratch, wide, parts_at, wide.step, scratch);
  for_each_vector<kLanes<State>>(width, [&](int64_t column) {
    State state = State::none();
    for (int64_t row = wide.count * kJoined; row < rows.count; ++row) {
      state.merge(
          State::from(source.load(rows.at + row * width + column), row_tap<Sink>(rows, row)));
    }
    for (int64_t part = 0; part < kJoined; ++part) {
      state.merge(State::from(scratch.load(parts_at + part * width + column),
                              tap<State>(part * rows.code_step)));
    }
    sink.store(result_at + column, state, width);
  });
}

template <class Source, class Sink, class State = typename Sink::State>
[[gnu::noinline]] void fold_many_rows(Source source, Sink sink, Rows rows, int64_t result_at,
                                      int64_t width, Buffer<State>& buffer) {
  if (rows.join_at(width)) {
    return fold_joined_rows(source, sink, rows, result_at, width, buffer);
  }
  const int64_t columns = std::min(width, tuning::kTreeColumns);
  const auto levels = buffer.with_room(room_for_levels<State>(rows.count, columns));
  for (int64_t done = 0; done < width; done += columns) {
    // The last strip steps back, but only as far as a whole vector needs.
    const int64_t strip =
        std::max(std::min(columns, width - done), std::min<int64_t>(width, kLanes<State>));
    const int64_t column = std::min(done, width - strip);
    Rows part = rows;
    part.at += column;
    fold_tree(source, sink, part, result_at + column, strip, levels);
  }
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
