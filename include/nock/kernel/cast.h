/// Conversions between storage types, with the results of torch's CPU kernels.
#pragma once

#include "nock/kernel/encoding.h"
#include "nock/kernel/vector.h"

namespace nock::kernel {
namespace detail {

/// Narrows f64 to f32, choosing the neighbour with an odd last bit when inexact. Rounding that to
/// bf16 or f16 equals rounding the f64 directly; going through the nearest f32 would round twice.
template <class V>
NOCK_INLINE Vec<f32, kWidth<V>> round_to_odd(V v) {
  using Bits = UnsignedBits<V>;
  // Cutting at 16 bits, not at f32's 24, keeps the conversion exact among bf16's subnormals.
  constexpr u64 kDropped = (u64{1} << 37) - 1;
  const auto bits = bit_cast<Bits>(v);
  const Bits sticky = (bits & kDropped) + kDropped;
  return convert<f32>(bit_cast<V>((bits | sticky) & ~kDropped));
}

template <class To, class V>
NOCK_INLINE V round_to_half_precision(V v) {
  if constexpr (kSame<To, bf16>) {
    return bit_cast<V>(nearest_bf16(v) & 0xffff0000U);
  } else {
    return decode_f16(encode_f16(v));
  }
}

/// Wraps 32-bit lanes to the range of the narrow integer `To`.
template <class To, class V>
NOCK_INLINE V wrap(V v) {
  if constexpr (kSame<To, u8>) {
    return v & 0xff;
  } else {
    constexpr int kSpareBits = 32 - 8 * sizeof(To);
    return (v << kSpareBits) >> kSpareBits;
  }
}

}  // namespace detail

/// The value that storing `v`, a `From`, as a `To` would leave. As in torch, a float that is NaN
/// or beyond the range of i32 (or of i64, for that type) gives an integer that depends on the CPU.
template <class To, class From, class V>
NOCK_INLINE Vec<Compute<To>, kWidth<V>> cast(V v) {
  static_assert(kSame<Element<V>, Compute<From>>, "the value is not of the type to cast from");
  if constexpr (kSame<To, From>) {
    return v;
  } else if constexpr (kSame<To, boolean>) {
    return detail::to_mask(v != 0);
  } else if constexpr (kSame<From, boolean>) {
    return detail::convert<Compute<To>>(v & 1);
  } else if constexpr (detail::kHalfPrecision<To> && kSame<From, f64>) {
    return detail::round_to_half_precision<To>(detail::round_to_odd(v));
  } else if constexpr (detail::kHalfPrecision<To>) {
    return detail::round_to_half_precision<To>(detail::convert<f32>(v));
  } else if constexpr (kSame<To, u8> && kSame<From, f64>) {
    return cast<u8, i64>(detail::convert<i64>(v));
  } else if constexpr (sizeof(To) < 4) {
    return detail::wrap<To>(detail::convert<i32>(v));
  } else {
    return detail::convert<To>(v);
  }
}

}  // namespace nock::kernel
