/// Arithmetic that takes an instruction or a few. Integers wrap; kernels are built with -fwrapv.
#pragma once

#include "nock/kernel/vector.h"

namespace nock::kernel {
namespace detail {

inline constexpr f32 kInfinity = __builtin_inff();
inline constexpr f32 kNan = __builtin_nanf("");

/// `a > b ? a : b`: so `b` if either is NaN.
template <class V>
NOCK_INLINE V larger(V a, V b) {
  if constexpr (target::kAvxFloating<V>) {
    return target::larger(a, b);
  } else {
    return a > b ? a : b;
  }
}

/// `a < b ? a : b`: so `b` if either is NaN.
template <class V>
NOCK_INLINE V smaller(V a, V b) {
  if constexpr (target::kAvxFloating<V>) {
    return target::smaller(a, b);
  } else {
    return a < b ? a : b;
  }
}

template <Floating V>
NOCK_INLINE UnsignedBits<V> sign_bit(V v) {
  return bit_cast<UnsignedBits<V>>(v) & bit_cast<UnsignedBits<V>>(constant<V>(-0.0F));
}

/// `v`, negated where `source` has its sign bit set.
template <Floating V>
NOCK_INLINE V flip_sign(V v, V source) {
  return bit_cast<V>(bit_cast<UnsignedBits<V>>(v) ^ sign_bit(source));
}

}  // namespace detail

template <class V>
NOCK_INLINE V add(V a, V b) {
  return a + b;
}

template <class V>
NOCK_INLINE V sub(V a, V b) {
  return a - b;
}

template <class V>
NOCK_INLINE V mul(V a, V b) {
  return a * b;
}

template <Floating V>
NOCK_INLINE V div(V a, V b) {
  return a / b;
}

template <class V>
NOCK_INLINE V neg(V v) {
  return -v;
}

template <class V>
NOCK_INLINE V abs(V v) {
  if constexpr (Floating<V>) {
    return detail::flip_sign(v, v);
  } else {
    return v < 0 ? -v : v;
  }
}

template <class V>
NOCK_INLINE V copysign(V magnitude, V source) {
  if constexpr (Floating<V>) {
    return detail::flip_sign(abs(magnitude), source);
  } else {
    return source < 0 ? -abs(magnitude) : abs(magnitude);
  }
}

/// -1, 0 or 1. As in torch, NaN and -0.0 give 0.
template <class V>
NOCK_INLINE V sign(V v) {
  const V one_if_positive = v > 0 ? detail::constant<V>(1) : V{};
  return v < 0 ? detail::constant<V>(-1) : one_if_positive;
}

/// NaN if either is. A constant `b`, as in ReLU, leaves one instruction.
template <class V>
NOCK_INLINE V maximum(V a, V b) {
  const V result = detail::larger(b, a);
  return detail::is_nan(b) ? b : result;
}

/// NaN if either is.
template <class V>
NOCK_INLINE V minimum(V a, V b) {
  const V result = detail::smaller(b, a);
  return detail::is_nan(b) ? b : result;
}

template <Floating V>
NOCK_INLINE V sqrt(V v) {
  if constexpr (kSame<V, f32>) {
    return __builtin_sqrtf(v);
  } else if constexpr (kSame<V, f64>) {
    return __builtin_sqrt(v);
  } else if constexpr (target::kAvxFloating<V>) {
    return target::sqrt(v);
  } else {
    return detail::generate<kWidth<V>>([&](int i) NOCK_INLINE_LAMBDA { return sqrt(v[i]); });
  }
}

/// A true division, as in torch, not the processor's estimate.
template <Floating V>
NOCK_INLINE V rsqrt(V v) {
  return 1 / sqrt(v);
}

namespace detail {

using target::Rounding;

template <Rounding Mode, class T>
NOCK_INLINE T round_scalar(T v) {
  constexpr bool kSingle = kSame<T, f32>;
  if constexpr (Mode == Rounding::kDown) {
    return kSingle ? __builtin_floorf(v) : __builtin_floor(v);
  } else if constexpr (Mode == Rounding::kUp) {
    return kSingle ? __builtin_ceilf(v) : __builtin_ceil(v);
  } else if constexpr (Mode == Rounding::kTowardZero) {
    return kSingle ? __builtin_truncf(v) : __builtin_trunc(v);
  } else {
    return kSingle ? __builtin_rintf(v) : __builtin_rint(v);
  }
}

/// Rounds by adding the power of two from which on every float is an integer.
template <Rounding Mode, class V>
NOCK_INLINE V round_by_adding(V v) {
  constexpr Element<V> kAllIntegers = kSame<Element<V>, f32> ? 0x1p23 : 0x1p52;
  const V size = abs(v);
  V result = (size + kAllIntegers) - kAllIntegers;
  if constexpr (Mode == Rounding::kTowardZero) {
    result = result > size ? result - 1 : result;
  } else if constexpr (Mode == Rounding::kDown) {
    result = flip_sign(result, v);
    result = result > v ? result - 1 : result;
  } else if constexpr (Mode == Rounding::kUp) {
    result = flip_sign(result, v);
    result = result < v ? result + 1 : result;
  }
  return size < kAllIntegers ? copysign(result, v) : v;
}

template <Rounding Mode, class V>
NOCK_INLINE V round_to_integer(V v) {
  if constexpr (!Floating<V>) {
    return v;
  } else if constexpr (target::kAvxFloating<V>) {
    return target::round<Mode>(v);
  } else if constexpr (target::kHasScalarRounding) {
    return generate<kWidth<V>>([&](int i)
                                   NOCK_INLINE_LAMBDA { return round_scalar<Mode>(lane(v, i)); });
  } else {
    return round_by_adding<Mode>(v);
  }
}

}  // namespace detail

template <class V>
NOCK_INLINE V floor(V v) {
  return detail::round_to_integer<detail::Rounding::kDown>(v);
}

template <class V>
NOCK_INLINE V ceil(V v) {
  return detail::round_to_integer<detail::Rounding::kUp>(v);
}

template <class V>
NOCK_INLINE V trunc(V v) {
  return detail::round_to_integer<detail::Rounding::kTowardZero>(v);
}

/// Halves go to the even neighbour.
template <class V>
NOCK_INLINE V round(V v) {
  return detail::round_to_integer<detail::Rounding::kNearestEven>(v);
}

}  // namespace nock::kernel
