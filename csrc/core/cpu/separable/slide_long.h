// As slide.h, for floating-point sums so long that a plain suffix or prefix would drift.
#pragma once

#include "core/cpu/separable/slide.h"
#include "core/reducers/long_sum.h"

namespace fastpool::cpu::CPU_CAPABILITY {

template <int kVectors, class Source, class Sink, class State = typename Sink::State>
FASTPOOL_INLINE void slide_long_vectors(const Source& source, const Sink& sink, const Table& table,
                                        const Lines& lines, int64_t source_at, int64_t result_at,
                                        Buffer<State>& buffer) {
  using Partial = LongSum<typename State::Lanes>;
  constexpr int64_t kCount = kLanes<State>;
  const auto each = [](auto function) FASTPOOL_INLINE_LAMBDA { unrolled<kVectors>(function); };
  const auto empty = []() FASTPOOL_INLINE_LAMBDA {
    return several<kVectors>([](int /*v*/) FASTPOOL_INLINE_LAMBDA { return Partial::none(); });
  };
  auto partial = empty();
  const auto add = [&](int64_t place, int64_t terms) FASTPOOL_INLINE_LAMBDA {
    each([&](int v) FASTPOOL_INLINE_LAMBDA {
      partial[v].add(source.load(source_at + place * lines.source.step + v * kCount).value);
    });
    if (terms % tuning::kBranches == 0) {
      each([&](int v) FASTPOOL_INLINE_LAMBDA { partial[v].settle(); });
    }
  };
  const auto suffix_at = [](int64_t window, int v) FASTPOOL_INLINE_LAMBDA {
    return 2 * (window * kVectors + v) * kCount;
  };

  const Run* const end = table.runs.end();
  for (const Run* windows = table.runs.begin(); windows != end;) {
    // The windows that contain one pivot, or else one that is empty.
    const int64_t pivot = table.pivot_from(windows);
    const int64_t count =
        std::find_if(windows + 1, end,
                     [=](const Run& run) {
                       return windows->taps == 0 || run.taps == 0 || run.first >= pivot;
                     }) -
        windows;
    const auto suffixes = buffer.with_room(suffix_at(count, 0));

    partial = empty();
    for (int64_t w = count - 1, place = pivot; w >= 0; --w) {
      for (; place > windows[w].first; --place) add(place - 1, pivot - place + 1);
      each([&](int v) FASTPOOL_INLINE_LAMBDA {
        suffixes.store(suffix_at(w, v), {partial[v].settled}, kCount);
        suffixes.store(suffix_at(w, v) + kCount, {partial[v].recent}, kCount);
      });
    }
    partial = empty();
    for (int64_t w = 0, place = pivot; w < count; ++w, result_at += lines.result.step) {
      for (; place < windows[w].first + windows[w].taps; ++place) add(place, place - pivot + 1);
      each([&](int v) FASTPOOL_INLINE_LAMBDA {
        Partial sum{suffixes.load(suffix_at(w, v)).value,
                    suffixes.load(suffix_at(w, v) + kCount).value};
        sum.merge(partial[v]);
        sink.store(result_at + v * kCount, {sum.total()}, kVectors > 1 ? kCount : lines.width);
      });
    }
    windows += count;
  }
}

template <class Source, class Sink, class State = typename Sink::State>
[[gnu::noinline]] void slide_long(const Source source, const Sink sink, const Table& table,
                                  const Lines lines, Buffer<State>& buffer) {
  for_each_block<State>(
      lines, [&]<int kVectors>(int64_t source_at, int64_t result_at) FASTPOOL_INLINE_LAMBDA {
        slide_long_vectors<kVectors>(source, sink, table, lines, source_at, result_at, buffer);
      });
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
