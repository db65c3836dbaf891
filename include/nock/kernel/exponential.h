/// The f32 exponentials, and the functions that are one exponential and a few steps more.
///
/// A clamp passes its argument second, so that NaN gets through.
#pragma once

#include "nock/kernel/approximation.h"
#include "nock/kernel/elementary.h"
#include "nock/kernel/vector.h"

namespace nock::kernel {
namespace detail {

/// `v * 2^exponent`, rounded once, for `v` near 1 and a whole `exponent` from -151 to 129. If `v`
/// is zero the exponent may be any amount lower.
template <class V>
NOCK_INLINE V scale(V v, V exponent) {
  if constexpr (target::kScales<V>) {
    return target::scale(v, exponent);
  } else {
    // The power of two may be out of range where the result is not, so apply it in two halves.
    using Bits = UnsignedBits<V>;
    const V bounded = larger(constant<V>(-2 * kExponentBias), exponent);
    const auto both = bit_cast<Bits>(bounded + (kRounder + 2 * kExponentBias));
    const Bits first = (both >> 1) << kFractionBits;
    const Bits second = (both << kFractionBits) - first;
    return v * bit_cast<V>(first) * bit_cast<V>(second);
  }
}

/// x = n ln 2 + rest, where n is whole and |rest| <= ln(2) / 2.
template <class V>
struct Reduced {
  V n;
  V rest;
  V power;  ///< 2^(n + Offset), if that is a normal float.
};

template <int Offset = 0, class V>
NOCK_INLINE Reduced<V> reduce_by_ln2(V x) {
  constexpr f32 kShift = kRounder + kExponentBias + Offset;
  const V shifted = add_product(x, kLog2E, constant<V>(kShift));
  const V n = shifted - kShift;
  return {n, add_product(n, -kLn2Low, add_product(n, -kLn2High, x)),
          bit_cast<V>(bit_cast<UnsignedBits<V>>(shifted) << kFractionBits)};
}

/// (e^r - 1 - r) / r^2 for a reduced argument.
template <class V>
NOCK_INLINE V exp_curvature(V r) {
  return polynomial(r, 0.49999997F, 0.166665465F, 0.0416674353F, 0.00836625881F, 0.00138706458F);
}

/// e^x for x <= 89.
template <class V>
NOCK_INLINE V exp_below_overflow(V x) {
  const Reduced<V> reduced = reduce_by_ln2(x);
  const V r = reduced.rest;
  const V one = constant<V>(1);
  const V mantissa = fma(fma(exp_curvature(r), r, one), r, one);
  // Scaling a zero is fast. Underflowing to zero takes a microcode assist, and an attention mask
  // would ask for one in every vector.
  return scale(x < -104.0F ? V{} : mantissa, reduced.n);
}

/// (e^x - 1) * 2^Offset, where e^x * 2^Offset is a normal float.
template <int Offset = 0, class V>
NOCK_INLINE V expm1_in_range(V x) {
  constexpr auto kOne = __builtin_bit_cast(f32, (kExponentBias + Offset) << kFractionBits);
  const Reduced<V> reduced = reduce_by_ln2<Offset>(x);
  const V r = reduced.rest;
  return fma(fma(exp_curvature(r), r * r, r), reduced.power, reduced.power - kOne);
}

}  // namespace detail

template <detail::Single V>
NOCK_INLINE V exp(V x) {
  return detail::exp_below_overflow(detail::smaller(detail::constant<V>(89), x));
}

template <detail::Single V>
NOCK_INLINE V exp2(V x) {
  x = detail::smaller(detail::constant<V>(129), x);
  const V n = (x + detail::kRounder) - detail::kRounder;
  const V mantissa = detail::polynomial(x - n, 1.0F, 0.693147182F, 0.240226477F, 0.0555035993F,
                                        0.00961850584F, 0.00133908063F, 0.000153264613F);
  return detail::scale(x <= -150.0F ? V{} : mantissa, n);
}

template <detail::Single V>
NOCK_INLINE V expm1(V x) {
  const V bounded =
      detail::larger(detail::constant<V>(-20), detail::smaller(detail::constant<V>(89), x));
  // Working on half the result keeps 2^128 out of it, but loses -0.0 and a subnormal's last bit.
  const V half = detail::expm1_in_range<-1>(bounded);
  return abs(x) < 0x1p-25F ? x : half + half;
}

template <detail::Single V>
NOCK_INLINE V tanh(V x) {
  const V size = detail::smaller(detail::constant<V>(10), abs(x));
  const V grown = detail::expm1_in_range(size + size);
  return detail::flip_sign(grown / (grown + 2.0F), x);
}

template <detail::Single V>
NOCK_INLINE V sigmoid(V x) {
  // e^-|x| cannot overflow, so results stay accurate down to the subnormals.
  const V decay = detail::exp_below_overflow(-abs(x));
  return (x < 0.0F ? decay : detail::constant<V>(1)) / (decay + 1.0F);
}

template <detail::Single V>
NOCK_INLINE V erf(V x) {
  // erf(a) = -expm1(ln erfc(a)), and that logarithm is close to a polynomial on the whole range.
  const V size = detail::smaller(detail::constant<V>(4), abs(x));
  const V excess =
      detail::polynomial(size, 0.128379211F, 0.63661623F, 0.102817386F, -0.0193335395F,
                         0.000227033815F, 0.00123286294F, -0.000373030751F, 3.94339186e-05F);
  return copysign(detail::expm1_in_range(-fma(size, excess, size)), x);
}

}  // namespace nock::kernel
