/// What the f32 approximations are built from. Their coefficients minimise the largest relative
/// error; docs/numerics.md has the method and the measured bounds.
#pragma once

#include "nock/kernel/elementary.h"
#include "nock/kernel/vector.h"

namespace nock::kernel::detail {

/// Scalars and vectors of f32, and of f64.
template <class V>
concept Single = kSame<Element<V>, f32>;
template <class V>
concept Double = kSame<Element<V>, f64>;

/// `v * factor + addend`.
template <class V>
NOCK_INLINE V add_product(V v, f32 factor, V addend) {
  return fma(v, constant<V>(factor), addend);
}

/// Horner's rule, with the constant term first.
template <class V, class... Higher>
NOCK_INLINE V polynomial([[maybe_unused]] V x, f32 lowest, Higher... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return constant<V>(lowest);
  } else {
    return fma(polynomial(x, higher...), x, constant<V>(lowest));
  }
}

/// Adding this to a float under 2^22 in size rounds it to an integer, which then also stands in
/// the low bits of the sum.
inline constexpr f32 kRounder = 0x1.8p23F;

inline constexpr int kFractionBits = 23;
inline constexpr int kExponentBias = 127;

/// ln 2 in two parts. The first has so few bits that its product with any exponent is exact.
inline constexpr f32 kLn2High = 0x1.62e4p-1F;
inline constexpr f32 kLn2Low = 0x1.7f7d1cp-20F;
inline constexpr f32 kLog2E = 0x1.715476p0F;

}  // namespace nock::kernel::detail
