// The element types, and the types that they are computed in.
#pragma once

#include <c10/util/BFloat16.h>
#include <c10/util/Half.h>

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "core/api.h"
#include "core/base/unsupported.h"

namespace fastpool {

template <class T>
constexpr bool kIsHalf = std::is_same_v<T, c10::Half> || std::is_same_v<T, c10::BFloat16>;

// The signed integer of a given size.
template <size_t kBytes>
using Signed = std::conditional_t<
    kBytes == 1, int8_t,
    std::conditional_t<kBytes == 2, int16_t, std::conditional_t<kBytes == 4, int32_t, int64_t>>>;

// At least 32 bits, which is also the width of a winner's code.
template <class T>
using Wide = std::conditional_t<kIsHalf<T>, float, std::conditional_t<(sizeof(T) < 4), int32_t, T>>;

// The max of no elements.
template <class T>
FASTPOOL_INLINE Wide<T> lowest_element() {
  if constexpr (std::is_integral_v<T>) {
    return std::numeric_limits<T>::lowest();
  } else {
    return -std::numeric_limits<Wide<T>>::infinity();
  }
}

template <class To, class From>
FASTPOOL_INLINE To same_bits(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

// `(bits & keep) ^ flip` turns any extreme into a signed max, and `^ flip` turns the result back.
struct Mirror {
  int64_t keep = -1;
  int64_t flip = 0;

  template <class Scalar>
  FASTPOOL_INLINE Scalar decode(Scalar value) const {
    using Bits = Signed<sizeof(Scalar)>;
    return encode(same_bits<Scalar>(static_cast<Bits>(same_bits<Bits>(value) & keep)));
  }
  template <class Scalar>
  FASTPOOL_INLINE Scalar encode(Scalar value) const {
    using Bits = Signed<sizeof(Scalar)>;
    return same_bits<Scalar>(static_cast<Bits>(same_bits<Bits>(value) ^ flip));
  }

  // For values that are held as `Scalar`.
  template <class Scalar>
  static Mirror of(const Problem& problem) {
    using Bits = Signed<sizeof(Scalar)>;
    constexpr int64_t kSign = std::numeric_limits<Bits>::min();
    if constexpr (std::is_integral_v<Scalar>) {
      // Unsigned bytes travel as signed ones.
      const int64_t to_signed = problem.dtype == Dtype::kUInt8 ? -128 : 0;
      // A window with no tap gives the lowest byte, whose mirror must be false or true.
      if (problem.dtype == Dtype::kBool) return {.flip = problem.smallest ? -127 : -128};
      return {.flip = problem.smallest ? ~to_signed : to_signed};
    } else {
      return {.keep = problem.by_magnitude ? ~kSign : -1, .flip = problem.smallest ? kSign : 0};
    }
  }
};

// These call `function.template operator()<T>()` with the element type.
template <class Function>
void for_floating_type(Dtype dtype, Function function) {
  if (dtype == Dtype::kFloat32) return function.template operator()<float>();
  if (dtype == Dtype::kFloat64) return function.template operator()<double>();
  if (dtype == Dtype::kFloat16) return function.template operator()<c10::Half>();
  if (dtype == Dtype::kBFloat16) return function.template operator()<c10::BFloat16>();
  throw_unsupported("this dtype");
}

template <class Function>
void for_integer_type(Dtype dtype, Function function) {
  if (dtype == Dtype::kBool || dtype == Dtype::kUInt8 || dtype == Dtype::kInt8) {
    return function.template operator()<int8_t>();
  }
  if (dtype == Dtype::kInt16) return function.template operator()<int16_t>();
  if (dtype == Dtype::kInt32) return function.template operator()<int32_t>();
  if (dtype == Dtype::kInt64) return function.template operator()<int64_t>();
  throw_unsupported("this dtype");
}

inline bool is_half(Dtype dtype) {
  return dtype == Dtype::kFloat16 || dtype == Dtype::kBFloat16;
}

inline bool is_floating(Dtype dtype) {
  return dtype == Dtype::kFloat32 || dtype == Dtype::kFloat64 || is_half(dtype);
}

template <class Function>
void for_any_type(Dtype dtype, Function function) {
  is_floating(dtype) ? for_floating_type(dtype, function) : for_integer_type(dtype, function);
}

inline size_t size_of(Dtype dtype) {
  size_t bytes = 0;
  for_any_type(dtype, [&]<class T>() { bytes = sizeof(T); });
  return bytes;
}

inline size_t wide_size_of(Dtype dtype) {
  size_t bytes = 0;
  for_any_type(dtype, [&]<class T>() { bytes = sizeof(Wide<T>); });
  return bytes;
}

// For code that only moves elements.
template <class Function>
void for_signed_size(size_t bytes, Function function) {
  if (bytes == 1) return function.template operator()<int8_t>();
  if (bytes == 2) return function.template operator()<int16_t>();
  if (bytes == 4) return function.template operator()<int32_t>();
  if (bytes == 8) return function.template operator()<int64_t>();
  throw_unsupported("elements of this size");
}

}  // namespace fastpool
