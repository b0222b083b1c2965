// The backward pass for long windows of consecutive elements, where many neighbours have the same
// readers and so the same sum.
#pragma once

#include "core/cpu/separable/table.h"
#include "core/cpu/vec/memory.h"

namespace fastpool::cpu::CPU_CAPABILITY {

template <class Source, class Sink>
[[gnu::noinline]] void spread(const Source source, const Sink sink, const Table& table,
                              const Lines lines) {
  using State = typename Sink::State;
  if (const Run run = table.runs[0]; table.runs.size() == 1 && run.taps == 1 && run.advance == 0) {
    // Each line is one window, which may be too short to hide a walk over the table.
    for (int64_t line = 0; line < lines.count; ++line) {
      sink.fill(lines.result.at + line * lines.result.pitch,
                source.load(lines.source.at + line * lines.source.pitch + run.first), run.length);
    }
    return;
  }
  for (int64_t line = 0; line < lines.count; ++line) {
    int64_t result_at = lines.result.at + line * lines.result.pitch;
    for (const Run& run : table.runs) {
      const int64_t copies = run.advance == 0 ? run.length : 1;
      for (int64_t i = 0; i < run.length; i += copies, result_at += copies) {
        const int64_t at =
            lines.source.at + line * lines.source.pitch + run.first + i * run.advance;
        State state = run.taps > 0 ? source.load(at) : State::none();
        for (int64_t reader = 1; reader < run.taps; ++reader) state.merge(source.load(at + reader));
        sink.fill(result_at, state, copies);
      }
    }
  }
}

}  // namespace fastpool::cpu::CPU_CAPABILITY
