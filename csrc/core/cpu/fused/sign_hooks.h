// Multiplies each part of the source by the signs of its channels' scales, as it is read. This
// works on the bits, so that a vector holds twice as many halves as floats.
#pragma once

#include "core/cpu/fused/channel_walk.h"
#include "core/cpu/runtime/cache_hooks.h"

namespace fastpool::cpu::CPU_CAPABILITY {

template <class T>
class SignHooks : public CacheHooks {
  using Bits = Signed<sizeof(T)>;
  using L = VectorLanes<Bits>;
  // A channel's number says what to do with its elements.
  static constexpr Bits kKeep = 0;
  static constexpr Bits kNegate = std::numeric_limits<Bits>::min();
  static constexpr Bits kZero = 1;

 public:
  explicit SignHooks(const Problem& problem)
      : input_(static_cast<const Bits*>(problem.source)),
        layout_(*problem.fusion, problem.geometry.source_count(Direction::kForward)),
        changes_(layout_.channels) {
    const auto* const signs =
        static_cast<const Wide<T>*>(problem.fusion->factors) + kSign * layout_.channels;
    std::transform(signs, signs + layout_.channels, changes_.begin(), [](Wide<T> sign) {
      return sign > 0 ? kKeep : sign < 0 ? kNegate : kZero;
    });
    if (std::ranges::count(changes_, kKeep) == layout_.channels) return;
    walk_.emplace(*problem.fusion, layout_.per_channel * layout_.channels,
                  std::array<const Bits*, 1>{changes_.data()});
  }

  bool changes_source() const override { return walk_.has_value(); }

  bool leaves_alone(Span<int64_t> span) const override {
    const int64_t line = span.first / layout_.period;
    return span.first + span.count <= (line + 1) * layout_.period &&
           changes_[line % layout_.channels] == kKeep;
  }

  void read(Span<int64_t> span, void* buffer) const override {
    if (!walk_) return;
    const Bits* const input = input_;
    const auto exponent = L::code(same_bits<Bits>(std::numeric_limits<T>::infinity()));
    walk_->map(span, [=](auto elements, auto change) FASTPOOL_INLINE_LAMBDA {
      const auto bits = elements.streamed(input);
      // An infinity or a NaN times zero is a NaN, as all ones are.
      const auto times_zero = (bits & exponent) == exponent;
      elements.at -= span.first;
      elements.put(static_cast<Bits*>(buffer),
                   L::select(L::same(change[0], L::code(kZero)), times_zero, bits ^ change[0]));
    });
  }

 private:
  const Bits* input_;
  ChannelLayout layout_;
  std::vector<Bits> changes_;
  std::optional<ChannelWalk<Bits, 1>> walk_;
};

}  // namespace fastpool::cpu::CPU_CAPABILITY
