#include "core/cpu/relayout/dense_source.h"

#include "core/operands.h"

namespace fastpool::cpu {

DenseSource::DenseSource(const Problem& problem, int64_t margin)
    : view_(source_view(problem)),
      hooks_(changes_source(problem) ? problem.hooks : nullptr),
      margin_(margin),
      reach_(view_.reach()) {}

bool DenseSource::is_in_place(Span<int64_t> elements) const {
  const int64_t run = view_.dense_run();
  return (hooks_ == nullptr || hooks_->leaves_alone(elements)) &&
         (elements.first < run ? elements.first : elements.first % run) + elements.count <= run &&
         has_room_around({view_.offset_of(elements.first), elements.count});
}

uint8_t* DenseSource::room_for(int64_t elements) {
  const int64_t margin =
      ceil_div<int64_t>(margin_ * view_.element_bytes(), kMostVectorBytes) * kMostVectorBytes;
  return buffer_.with_room(elements * view_.element_bytes() + 2 * margin) + margin;
}

void DenseSource::copy(Span<int64_t> elements, void* to) const {
  hooks_ != nullptr ? hooks_->read(elements, to) : copy_part(view_, elements, to);
}

const uint8_t* DenseSource::holding(Span<int64_t> elements) {
  if (is_in_place(elements)) return view_.address_of(elements.first);
  uint8_t* const buffer = room_for(elements.count);
  copy(elements, buffer);
  return buffer;
}

const uint8_t* DenseSource::holding_box(const Box& box) {
  const Span<int64_t> elements{box.at, box.end() - box.at};
  if (is_in_place(elements)) return view_.address_of(box.at);
  uint8_t* const buffer = room_for(elements.count);
  box.for_each_run(
      [&](Span<int64_t> run) { copy(run, buffer + (run.first - box.at) * view_.element_bytes()); });
  return buffer;
}

}  // namespace fastpool::cpu
