/// The f32 logarithms.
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

/// For a positive normal `x`. Writes it as 2^exponent * (1 + head), with the second factor between
/// the square roots of 1/2 and 2.
template <class V>
NOCK_INLINE LogParts<V> split_normal_log(V x) {
  using Bits = SignedBits<V>;
  constexpr auto kRootOfHalf = __builtin_bit_cast(i32, 0.707106781F);
  const Bits exponent = (bit_cast<Bits>(x) - kRootOfHalf) >> kFractionBits;
  const V head = bit_cast<V>(bit_cast<Bits>(x) - (exponent << kFractionBits)) - 1.0F;
  const V curvature = polynomial(head, -0.499999911F, 0.333339483F, -0.250017822F, 0.199621513F,
                                 -0.165701091F, 0.149169251F, -0.143093601F, 0.0873943046F);
  return {convert<f32>(exponent), head, curvature * (head * head)};
}

template <class V>
NOCK_INLINE LogParts<V> split_log(V x) {
  // A subnormal is its bits times 2^-149.
  LogParts<V> parts =
      split_normal_log(x < 0x1p-126F ? convert<f32>(bit_cast<SignedBits<V>>(x)) : x);
  parts.exponent = x < 0x1p-126F ? parts.exponent - 149.0F : parts.exponent;
  return parts;
}

template <class V>
NOCK_INLINE V natural_log(LogParts<V> parts) {
  const V small = add_product(parts.exponent, kLn2Low, parts.tail) + parts.head;
  return add_product(parts.exponent, kLn2High, small);
}

/// `result` where `x` is positive and finite, else what any logarithm of `x` is.
template <class V>
NOCK_INLINE V with_log_limits(V result, V x) {
  result = x < kInfinity ? result : x;
  result = x == 0.0F ? constant<V>(-kInfinity) : result;
  return x < 0.0F ? constant<V>(kNan) : result;
}

}  // namespace detail

template <detail::Single V>
NOCK_INLINE V log(V x) {
  return detail::with_log_limits(detail::natural_log(detail::split_log(x)), x);
}

template <detail::Single V>
NOCK_INLINE V log2(V x) {
  const detail::LogParts<V> parts = detail::split_log(x);
  const V fraction = detail::add_product(parts.head, detail::kLog2E, parts.tail * detail::kLog2E);
  return detail::with_log_limits(parts.exponent + fraction, x);
}

template <detail::Single V>
NOCK_INLINE V log10(V x) {
  constexpr f32 kLog10E = 0x1.bcb7b2p-2F;
  constexpr f32 kLog10Of2High = 0x1.344p-2F;
  constexpr f32 kLog10Of2Low = 0x1.3509f8p-18F;
  const detail::LogParts<V> parts = detail::split_log(x);
  V result = detail::add_product(parts.exponent, kLog10Of2Low, parts.tail * kLog10E);
  result = detail::add_product(parts.head, kLog10E, result);
  return detail::with_log_limits(detail::add_product(parts.exponent, kLog10Of2High, result), x);
}

template <detail::Single V>
NOCK_INLINE V log1p(V x) {
  const V sum = x + 1.0F;
  detail::LogParts<V> parts = detail::split_normal_log(sum);
  // To first order, what the sum rounded away adds this much to its logarithm.
  parts.tail += (x - (sum - 1.0F)) / sum;
  return x == 0.0F ? x : detail::with_log_limits(detail::natural_log(parts), sum);
}

}  // namespace nock::kernel
