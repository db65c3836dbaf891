/// The exponentials, and the functions that are one exponential and a few steps more.
///
/// A clamp passes its argument second, so that NaN gets through.
#pragma once

#include "nock/kernel/approximation.h"
#include "nock/kernel/elementary.h"
#include "nock/kernel/vector.h"

namespace nock::kernel {
namespace detail {

/// From here on e^x and cosh x both overflow, but a quarter of e^x does not yet.
template <class V>
inline constexpr Element<V> kOverflowingLog = by_precision<V>(89.5F, 710.5);

/// Below this size, expm1 x and sinh x round to x.
template <class V>
inline constexpr Element<V> kNegligible = by_precision<V>(0x1p-25F, 0x1p-54);

/// `v * 2^exponent`, rounded once, for `v` near 1 and a whole `exponent` at most a few beyond those
/// of finite floats, subnormals included. If `v` is zero the exponent may be any amount lower.
template <class V>
NOCK_INLINE V scale(V v, V exponent) {
  if constexpr (target::kScales<V>) {
    return target::scale(v, exponent);
  } else {
    // The power of two may be out of range where the result is not, so apply it in two halves.
    using Bits = UnsignedBits<V>;
    const V bounded = larger(constant<V>(-2 * kExponentBias<V>), exponent);
    const auto both = bit_cast<Bits>(bounded + (kRounder<V> + 2 * kExponentBias<V>));
    const Bits first = (both >> 1) << kFractionBits<V>;
    const Bits second = (both << kFractionBits<V>)-first;
    return v * bit_cast<V>(first) * bit_cast<V>(second);
  }
}

/// x = n ln 2 + rest, where n is whole and |rest| <= ln(2) / 2.
template <class V>
struct Reduced {
  V n;
  V rest;
  V power;  ///< 2^(n - Halvings), if that is a normal float.
};

template <int Halvings = 0, class V>
NOCK_INLINE Reduced<V> reduce_by_ln2(V x) {
  constexpr Element<V> kShift = kRounder<V> + kExponentBias<V> - Halvings;
  const V shifted = add_product(x, kLog2E<V>, constant<V>(kShift));
  const V n = shifted - kShift;
  return {n, add_product(n, -kLn2Low<V>, add_product(n, -kLn2High<V>, x)),
          bit_cast<V>(bit_cast<UnsignedBits<V>>(shifted) << kFractionBits<V>)};
}

/// (e^r - 1 - r) / r^2 for a reduced argument.
template <class V>
NOCK_INLINE V exp_curvature(V r) {
  if constexpr (Single<V>) {
    return polynomial(r, 0.49999997F, 0.166665465F, 0.0416674353F, 0.00836625881F, 0.00138706458F);
  } else {
    return polynomial(r, 0.5000000000000006, 0.1666666666666665, 0.041666666666576306,
                      0.008333333333360468, 0.0013888888931375487, 0.00019841269769297725,
                      2.4801505629695372e-05, 2.7557370446849556e-06, 2.7625880205969646e-07,
                      2.506370743708984e-08);
  }
}

/// 2^r for |r| <= 1/2.
template <class V>
NOCK_INLINE V exp2_of_fraction(V r) {
  if constexpr (Single<V>) {
    return polynomial(r, 1.0F, 0.693147182F, 0.240226477F, 0.0555035993F, 0.00961850584F,
                      0.00133908063F, 0.000153264613F);
  } else {
    return polynomial(r, 1.0, 0.6931471805599453, 0.24022650695910108, 0.05550410866482172,
                      0.009618129107601599, 0.0013333558146546528, 0.00015403530449045099,
                      1.5252733633679076e-05, 1.3215438831371654e-06, 1.0178160186261596e-07,
                      7.073233794751574e-09, 4.438840374738521e-10);
  }
}

/// e^x for x <= `kOverflowingLog`.
template <class V>
NOCK_INLINE V exp_below_overflow(V x) {
  const Reduced<V> reduced = reduce_by_ln2(x);
  const V r = reduced.rest;
  const V one = constant<V>(1);
  const V mantissa = fma(fma(exp_curvature(r), r, one), r, one);
  // Scaling a zero is fast. Underflowing to zero takes a microcode assist, and an attention mask
  // would ask for one in every vector.
  return scale(x < by_precision<V>(-104, -746) ? V{} : mantissa, reduced.n);
}

/// (e^x - 1) / 2^Halvings, where e^x / 2^Halvings is a normal float.
template <int Halvings = 0, class V>
NOCK_INLINE V expm1_in_range(V x) {
  constexpr Element<V> kOne = 1.0 / (1 << Halvings);
  const Reduced<V> reduced = reduce_by_ln2<Halvings>(x);
  const V r = reduced.rest;
  return fma(fma(exp_curvature(r), r * r, r), reduced.power, reduced.power - kOne);
}

/// (e^|x| - 1) / 4, which is finite for any x.
template <class V>
NOCK_INLINE V quarter_growth(V x) {
  return expm1_in_range<2>(smaller(constant<V>(kOverflowingLog<V>), abs(x)));
}

/// -ln(erfc a) / a - 1, up to where erf rounds to 1. It is only as accurate as erf needs it to be.
template <class V>
NOCK_INLINE V erf_excess(V a) {
  if constexpr (Single<V>) {
    return polynomial(a, 0.128379211F, 0.63661623F, 0.102817386F, -0.0193335395F, 0.000227033815F,
                      0.00123286294F, -0.000373030751F, 3.94339186e-05F);
  } else {
    return polynomial(a, 0.12837916709551256, 0.6366197723675898, 0.10277260330135828,
                      -0.019128446993837336, -0.00020919484661266458, 0.0016962076241095049,
                      -0.0005901322344566594, 2.5903899198166416e-05, 6.442184118507926e-05,
                      -2.9578045405928692e-05, 3.1728755917278624e-06, 3.129568247577079e-06,
                      -2.0343353046859526e-06, 5.687178850920033e-07, -1.068003831038846e-08,
                      -6.617510043707416e-08, 3.473583087195746e-08, -1.0814095301889751e-08,
                      2.3690686657463242e-09, -3.774367992331791e-10, 4.317781664429166e-11,
                      -3.3772933314757037e-12, 1.6213284995498814e-13, -3.607146460190375e-15);
  }
}

}  // namespace detail

template <Floating V>
NOCK_INLINE V exp(V x) {
  return detail::exp_below_overflow(
      detail::smaller(detail::constant<V>(detail::kOverflowingLog<V>), x));
}

template <Floating V>
NOCK_INLINE V exp2(V x) {
  x = detail::smaller(detail::constant<V>(detail::by_precision<V>(129, 1025)), x);
  const V n = (x + detail::kRounder<V>)-detail::kRounder<V>;
  const V mantissa = detail::exp2_of_fraction(x - n);
  return detail::scale(x <= detail::by_precision<V>(-150, -1075) ? V{} : mantissa, n);
}

template <Floating V>
NOCK_INLINE V expm1(V x) {
  const V highest = detail::constant<V>(detail::by_precision<V>(89, 710));
  const V bounded = detail::larger(detail::constant<V>(-40), detail::smaller(highest, x));
  // Working on half the result keeps its power of two finite, but loses -0.0 and a subnormal's last
  // bit.
  const V half = detail::expm1_in_range<1>(bounded);
  return abs(x) < detail::kNegligible<V> ? x : half + half;
}

template <Floating V>
NOCK_INLINE V sinh(V x) {
  // With g = e^|x| - 1 this is (g + g / (g + 1)) / 2, in which nothing cancels.
  const V quarter = detail::quarter_growth(x);
  const V half = quarter + quarter;
  const V size = half + quarter / (half + 0.5F);
  return abs(x) < detail::kNegligible<V> ? x : detail::flip_sign(size, x);
}

template <Floating V>
NOCK_INLINE V cosh(V x) {
  const V rising = detail::add_product(detail::quarter_growth(x), 2, detail::constant<V>(0.5F));
  return rising + 0.25F / rising;
}

template <Floating V>
NOCK_INLINE V tanh(V x) {
  const V size = detail::smaller(detail::constant<V>(detail::by_precision<V>(10, 20)), abs(x));
  const V grown = detail::expm1_in_range(size + size);
  return detail::flip_sign(grown / (grown + 2.0F), x);
}

template <Floating V>
NOCK_INLINE V sigmoid(V x) {
  // e^-|x| cannot overflow, so results stay accurate down to the subnormals.
  const V decay = detail::exp_below_overflow(-abs(x));
  return (x < 0.0F ? decay : detail::constant<V>(1)) / (decay + 1.0F);
}

template <Floating V>
NOCK_INLINE V erf(V x) {
  // erf(a) = -expm1(ln erfc(a)), and that logarithm is close to a polynomial on the whole range.
  const V size = detail::smaller(detail::constant<V>(detail::by_precision<V>(4, 6)), abs(x));
  return copysign(detail::expm1_in_range(-fma(size, detail::erf_excess(size), size)), x);
}

}  // namespace nock::kernel
