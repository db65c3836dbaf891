/// The logarithms.
#pragma once

#include "nock/kernel/approximation.h"
#include "nock/kernel/elementary.h"
#include "nock/kernel/vector.h"

namespace nock::kernel {
namespace detail {

/// ln x = exponent * ln 2 + head + tail. The first two are exact and the tail is small, so adding
/// them from the tail up rounds only once at full size.
template <class V>
struct LogParts {
  V exponent;
  V head;
  V tail;
};

/// A whole number with no more bits than a fraction has, as a float.
template <class V>
NOCK_INLINE V from_whole(UnsignedBits<V> whole) {
  if constexpr (Single<V>) {
    return convert<f32>(bit_cast<SignedBits<V>>(whole));
  } else {
    // Before AVX-512, x86 cannot convert a vector of 64-bit integers.
    return bit_cast<V>(whole | bit_cast<u64>(0x1p52)) - 0x1p52;
  }
}

/// For a positive normal `x`. Writes it as 2^exponent * (1 + head), with the second factor between
/// the square roots of 1/2 and 2.
template <Single V>
NOCK_INLINE LogParts<V> split_normal_log(V x) {
  using Bits = SignedBits<V>;
  constexpr auto kRootOfHalf = __builtin_bit_cast(i32, 0.707106781F);
  const Bits exponent = (bit_cast<Bits>(x) - kRootOfHalf) >> kFractionBits<V>;
  const V head = bit_cast<V>(bit_cast<Bits>(x) - (exponent << kFractionBits<V>)) - 1.0F;
  const V curvature = polynomial(head, -0.499999911F, 0.333339483F, -0.250017822F, 0.199621513F,
                                 -0.165701091F, 0.149169251F, -0.143093601F, 0.0873943046F);
  return {convert<f32>(exponent), head, curvature * (head * head)};
}

template <Double V>
NOCK_INLINE LogParts<V> split_normal_log(V x) {
  using Bits = UnsignedBits<V>;
  constexpr auto kRootOfHalf = __builtin_bit_cast(u64, 0.7071067811865476);
  constexpr auto kOne = __builtin_bit_cast(u64, 1.0);
  // The exponent keeps its bias, because AVX2 has no signed shift of 64 bits.
  const Bits biased = (bit_cast<Bits>(x) + (kOne - kRootOfHalf)) >> kFractionBits<V>;
  const V head = bit_cast<V>(bit_cast<Bits>(x) + kOne - (biased << kFractionBits<V>)) - 1.0;
  // ln(1 + head) = 2 atanh s, which takes a third of the terms, and 2 s = head - s * head.
  const V s = head / (head + 2.0);
  const V square = s * s;
  const V series =
      polynomial(square, 0.6666666666666734, 0.3999999999941633, 0.28571428742146954,
                 0.2222219858878741, 0.18183563877006387, 0.1531405452651714, 0.1479597354758204);
  return {from_whole<V>(biased) - kExponentBias<V>, head, s * fma(series, square, -head)};
}

template <class V>
NOCK_INLINE LogParts<V> split_log(V x) {
  // A subnormal is its bits times 2^-kScale.
  constexpr Element<V> kScale = by_precision<V>(149, 1074);
  constexpr Element<V> kSmallestNormal = by_precision<V>(0x1p-126F, 0x1p-1022);
  LogParts<V> parts =
      split_normal_log(x < kSmallestNormal ? from_whole<V>(bit_cast<UnsignedBits<V>>(x)) : x);
  parts.exponent = x < kSmallestNormal ? parts.exponent - kScale : parts.exponent;
  return parts;
}

template <class V>
NOCK_INLINE V natural_log(LogParts<V> parts) {
  const V small = add_product(parts.exponent, kLn2Low<V>, parts.tail) + parts.head;
  return add_product(parts.exponent, kLn2High<V>, small);
}

/// `result` where `x` is positive and finite, else what any logarithm of `x` is.
template <class V>
NOCK_INLINE V with_log_limits(V result, V x) {
  result = x < kInfinity ? result : x;
  result = x == 0.0F ? constant<V>(-kInfinity) : result;
  return x < 0.0F ? constant<V>(kNan) : result;
}

}  // namespace detail

template <Floating V>
NOCK_INLINE V log(V x) {
  return detail::with_log_limits(detail::natural_log(detail::split_log(x)), x);
}

template <Floating V>
NOCK_INLINE V log2(V x) {
  const detail::LogParts<V> parts = detail::split_log(x);
  const V fraction =
      detail::add_product(parts.head, detail::kLog2E<V>, parts.tail * detail::kLog2E<V>);
  return detail::with_log_limits(parts.exponent + fraction, x);
}

template <Floating V>
NOCK_INLINE V log10(V x) {
  constexpr Element<V> kLog10E = 0x1.bcb7b1526e50ep-2;
  constexpr auto kLog10Of2High = detail::by_precision<V>(0x1.344p-2F, 0x1.34413509f78p-2);
  constexpr auto kLog10Of2Low = detail::by_precision<V>(0x1.3509f8p-18F, 0x1.fef311f12b358p-46);
  const detail::LogParts<V> parts = detail::split_log(x);
  V result = detail::add_product(parts.exponent, kLog10Of2Low, parts.tail * kLog10E);
  result = detail::add_product(parts.head, kLog10E, result);
  return detail::with_log_limits(detail::add_product(parts.exponent, kLog10Of2High, result), x);
}

template <Floating V>
NOCK_INLINE V log1p(V x) {
  const V sum = x + 1.0F;
  detail::LogParts<V> parts = detail::split_normal_log(sum);
  // To first order, what the sum rounded away adds this much to its logarithm.
  parts.tail += (x - (sum - 1.0F)) / sum;
  return x == 0.0F ? x : detail::with_log_limits(detail::natural_log(parts), sum);
}

}  // namespace nock::kernel
