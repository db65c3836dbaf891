/// The f32 inverse trigonometric functions.
#pragma once

#include "nock/kernel/approximation.h"
#include "nock/kernel/elementary.h"
#include "nock/kernel/vector.h"

namespace nock::kernel {
namespace detail {

inline constexpr f32 kPi = 0x1.921fb6p1F;

/// The angle of the point (run, rise), where neither is negative.
template <class V>
NOCK_INLINE V first_quadrant_angle(V rise, V run) {
  const V slope = (rise > run ? run : rise) / (rise > run ? rise : run);
  const V square = slope * slope;
  const V angle = fma(polynomial(square, -0.333331525F, 0.199937686F, -0.142110243F, 0.106658928F,
                                 -0.0755199343F, 0.0432094261F, -0.0163665209F, 0.00292035984F) *
                          square,
                      slope, slope);
  return rise > run ? kPi / 2 - angle : angle;
}

/// asin a for a <= 1/2, and acos a for a larger one.
template <class V>
NOCK_INLINE V folded_arcsine(V a) {
  // acos a = 2 asin sqrt((1 - a) / 2).
  const V square = a > 0.5F ? add_product(a, -0.5F, constant<V>(0.5F)) : a * a;
  const V factor = a > 0.5F ? 2.0F * sqrt(square) : a;
  return fma(
      polynomial(square, 0.166667521F, 0.0749530941F, 0.0454691499F, 0.0241847783F, 0.0421583056F) *
          square,
      factor, factor);
}

}  // namespace detail

template <detail::Single V>
NOCK_INLINE V asin(V x) {
  const V angle = detail::folded_arcsine(abs(x));
  return detail::flip_sign(abs(x) > 0.5F ? detail::kPi / 2 - angle : angle, x);
}

template <detail::Single V>
NOCK_INLINE V acos(V x) {
  const V angle = detail::flip_sign(detail::folded_arcsine(abs(x)), x);
  const V outer = x < 0.0F ? detail::kPi + angle : angle;
  return abs(x) > 0.5F ? outer : detail::kPi / 2 - angle;
}

template <detail::Single V>
NOCK_INLINE V atan(V x) {
  return detail::flip_sign(detail::first_quadrant_angle(abs(x), detail::constant<V>(1)), x);
}

template <detail::Single V>
NOCK_INLINE V atan2(V y, V x) {
  // Two zeros or two infinities have no slope, but they have an angle.
  const V tie = y == 0.0F ? V{} : detail::constant<V>(detail::kPi / 4);
  const V sloped = detail::first_quadrant_angle(abs(y), abs(x));
  const V angle = abs(y) == abs(x) ? tie : sloped;
  const auto x_bits = detail::bit_cast<detail::SignedBits<V>>(x);
  return detail::flip_sign(x_bits < 0 ? detail::kPi - angle : angle, y);
}

}  // namespace nock::kernel
