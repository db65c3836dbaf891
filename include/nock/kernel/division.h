/// Rounded quotients and their remainders, by torch's rules.
///
/// Integers never trap. A zero divisor gives 0, for the kernel reports that error separately, and
/// the minimum divided by -1 wraps.
#pragma once

#include "nock/kernel/elementary.h"
#include "nock/kernel/vector.h"

namespace nock::kernel {

template <class V>
NOCK_INLINE V trunc_divide(V a, V b) {
  if constexpr (Floating<V>) {
    return trunc(a / b);
  } else {
    // A constant divisor folds these selects away and leaves the compiler's multiply and shift.
    const V nonzero = b == 0 ? detail::constant<V>(1) : b;
    const V quotient = a / (b == -1 ? detail::constant<V>(1) : nonzero);
    const V signed_quotient = b == -1 ? -a : quotient;
    return b == 0 ? V{} : signed_quotient;
  }
}

/// The remainder with the sign of `a`.
template <class V>
NOCK_INLINE V fmod(V a, V b) {
  if constexpr (kSame<Element<V>, f32>) {
    return detail::map_lanes([](f32 x, f32 y) { return __builtin_fmodf(x, y); }, a, b);
  } else if constexpr (kSame<Element<V>, f64>) {
    return detail::map_lanes([](f64 x, f64 y) { return __builtin_fmod(x, y); }, a, b);
  } else {
    const V rest = a - trunc_divide(a, b) * b;
    return b == 0 ? V{} : rest;
  }
}

namespace detail {

/// `overshot` where truncating the quotient, which left `rest`, rounded it up, else `otherwise`.
template <class V>
NOCK_INLINE V if_rounded_up(V rest, V divisor, V overshot, V otherwise) {
  return (divisor < 0 ? -rest : rest) < 0 ? overshot : otherwise;
}

}  // namespace detail

/// The remainder with the sign of `b`. A zero keeps the sign of `a`, as in torch.
template <class V>
NOCK_INLINE V remainder(V a, V b) {
  const V rest = fmod(a, b);
  return detail::if_rounded_up(rest, b, rest + b, rest);
}

/// Python's `a // b`. For floats that is not `floor(a / b)`: 1 // 0.1 is 9.
template <class V>
NOCK_INLINE V floor_divide(V a, V b) {
  const V rest = fmod(a, b);
  if constexpr (Floating<V>) {
    const V truncated = (a - rest) / b;
    const V nearly_whole = detail::if_rounded_up(rest, b, truncated - 1, truncated);
    const V below = floor(nearly_whole);
    const V whole = nearly_whole - below > Element<V>{0.5} ? below + 1 : below;
    const V quotient = a / b;
    const V result = nearly_whole == 0 ? copysign(V{}, quotient) : whole;
    return b == 0 ? quotient : result;
  } else {
    const V truncated = trunc_divide(a, b);
    return detail::if_rounded_up(rest, b, truncated - 1, truncated);
  }
}

}  // namespace nock::kernel
