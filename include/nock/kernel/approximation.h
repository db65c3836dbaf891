/// What the approximations are built from. Their coefficients minimise the largest relative error;
/// docs/numerics.md has the method and the measured bounds.
#pragma once

#include "nock/kernel/elementary.h"
#include "nock/kernel/vector.h"

namespace nock::kernel::detail {

/// Scalars and vectors of f32, and of f64.
template <class V>
concept Single = kSame<Element<V>, f32>;
template <class V>
concept Double = kSame<Element<V>, f64>;

/// The one of two constants that is meant for `V`.
template <class V>
consteval Element<V> by_precision(f32 for_single, f64 for_double) {
  return Single<V> ? for_single : for_double;
}

/// `v * factor + addend`.
template <class V>
NOCK_INLINE V add_product(V v, Element<V> factor, V addend) {
  return fma(v, constant<V>(factor), addend);
}

/// Horner's rule, with the constant term first.
template <class V, class... Higher>
NOCK_INLINE V polynomial([[maybe_unused]] V x, Element<V> lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return constant<V>(lowest);
  } else {
    return fma(polynomial(x, higher...), x, constant<V>(lowest));
  }
}

/// Adding this to a float under a third of its size rounds that to an integer, which then also
/// stands in the low bits of the sum.
template <class V>
inline constexpr Element<V> kRounder = by_precision<V>(0x1.8p23F, 0x1.8p52);

template <class V>
inline constexpr int kFractionBits = Single<V> ? 23 : 52;
template <class V>
inline constexpr int kExponentBias = Single<V> ? 127 : 1023;

/// ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
template <class V>
inline constexpr Element<V> kLn2High = by_precision<V>(0x1.62e4p-1F, 0x1.62e42fefa38p-1);
template <class V>
inline constexpr Element<V> kLn2Low = by_precision<V>(0x1.7f7d1cp-20F, 0x1.ef35793c7673p-45);
template <class V>
inline constexpr Element<V> kLog2E = 0x1.71547652b82fep0;

}  // namespace nock::kernel::detail
