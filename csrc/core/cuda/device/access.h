// Where the elements of a pack lie in a tensor. Kernels address a pack by its first element, in the
// first `outer_left(problem)` planes.
//
// What is loaded stays in whole registers, since the compiler would otherwise take narrow elements
// apart and put them together again.
#pragma once

#include "core/cuda/device/guarded.h"

namespace fastpool::cuda {

// Single 8-byte elements already make wide enough loads.
template <class T>
constexpr int kPackElements =
    sizeof(T) == 8 ? 1 : std::min<int>(tuning::kPackBytes / sizeof(T), tuning::kMostPackElements);

inline bool has_channel_packs(const Problem& problem, int pack) {
  return pack > 1 && problem.geometry.inner % pack == 0;
}

// `kCount` elements, of which each register holds `kInRegister`.
template <class T, int kCount, int kInRegister>
struct Loaded {
  using Register = std::conditional_t<(sizeof(T) > 4), uint64_t, uint32_t>;
  static constexpr int kBits = 8 * sizeof(T);
  Register registers[kCount / kInRegister];

  FASTPOOL_INLINE Wide<T> operator[](int i) const {
    const Register bits = registers[i / kInRegister] >> (i % kInRegister * kBits);
    if constexpr (std::is_same_v<T, c10::BFloat16>) {
      return same_bits<float>(bits << kBits);
    } else if constexpr (std::is_unsigned_v<T> && kInRegister == 1) {
      return bits;
    } else {
      return static_cast<Wide<T>>(same_bits<T>(static_cast<Signed<sizeof(T)>>(bits)));
    }
  }
  FASTPOOL_INLINE uint32_t pair(int i) const {
    return kInRegister == 2 ? registers[i] : registers[2 * i] + (registers[2 * i + 1] << kBits);
  }
};

// Neighbouring channels, which take one access.
template <int kCount>
struct Adjacent {
  static constexpr int kElements = kCount;
  static constexpr int kChannels = kCount;
  static int64_t outer_left(const Problem& problem) { return problem.geometry.outer; }
  static int64_t first_plane(const Problem& /*problem*/, int /*element*/) { return 0; }

  template <class Void>
  class Tensor {
   public:
    Tensor(const Problem& /*problem*/, Void* elements, size_t /*element_bytes*/,
           const Strides& /*strides*/)
        : elements_(elements) {}

    template <class T, class Index>
    FASTPOOL_INLINE auto load(Index at, bool real) const {
      using Result = Loaded<T, kCount, std::max<int>(4 / sizeof(T), 1)>;
      return same_bits<Result>(
          load_if<sizeof(T) * kCount>(real, static_cast<const T*>(elements_) + at));
    }
    template <class T, class Index>
    FASTPOOL_INLINE void store(Index at, bool real, const Pack<T, kCount>& pack) const {
      if (real) store_whole(static_cast<T*>(elements_) + at, pack);
    }

   private:
    Void* elements_;
  };
};

// The planes of a view are parted only where the next ones lie as the first do.
inline int64_t unparted_planes(const Problem& problem) {
  int64_t planes = 1;
  for (const Dimension& level : problem.source_strides().planes) {
    if (planes * level.size >= problem.geometry.outer) break;
    planes *= level.size;
  }
  return planes;
}

// The planes that threads go through if each takes `count` at once.
inline int64_t outer_left_by(int count, const Problem& problem) {
  const int64_t outer = problem.geometry.outer;
  const int64_t unit = unparted_planes(problem);
  const int64_t units = ceil_div<int64_t>(outer / unit, count);
  return unit > 1 ? units * unit : std::min(in_whole_sectors(units), outer);
}

// The same place in several planes. Each takes an access of its own, but they share all the
// arithmetic of windows. Where the planes do not divide evenly, the last parts overlap, and both
// write the same results.
template <int kCount>
struct Apart {
  static constexpr int kElements = kCount;
  static constexpr int kChannels = 1;
  static int64_t outer_left(const Problem& problem) { return outer_left_by(kCount, problem); }
  static int64_t first_plane(const Problem& problem, int element) {
    const int64_t part = outer_left(problem);
    return std::min(element * part, problem.geometry.outer - part);
  }

  template <class Void>
  class Tensor {
   public:
    Tensor(const Problem& problem, Void* elements, size_t element_bytes, const Strides& strides) {
      if (elements == nullptr) return;
      for (int i = 0; i < kCount; ++i) {
        parts_[i] = advanced(elements, strides.of_plane(first_plane(problem, i)), element_bytes);
      }
    }

    template <class T, class Index>
    FASTPOOL_INLINE auto load(Index at, bool real) const {
      Loaded<T, kCount, 1> loaded;
      FASTPOOL_UNROLL
      for (int i = 0; i < kCount; ++i) {
        const auto bits = load_if<sizeof(T)>(real, static_cast<const T*>(parts_[i]) + at);
        loaded.registers[i] = same_bits<typename Loaded<T, kCount, 1>::Register>(bits);
      }
      return loaded;
    }
    template <class T, class Index>
    FASTPOOL_INLINE void store(Index at, bool real, const Pack<T, kCount>& pack) const {
      FASTPOOL_UNROLL
      for (int i = 0; i < kCount; ++i) {
        store_if(real, static_cast<T*>(parts_[i]) + at, pack.items[i]);
      }
    }

   private:
    Void* parts_[kCount]{};
  };
};

using Single = Apart<1>;

}  // namespace fastpool::cuda
