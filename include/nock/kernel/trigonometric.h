/// The sine and cosine, and the f32 tangent.
#pragma once

#include "nock/kernel/approximation.h"
#include "nock/kernel/elementary.h"
#include "nock/kernel/logic.h"
#include "nock/kernel/vector.h"

namespace nock::kernel {
namespace detail {

enum class Circular : u8 { kSine, kCosine, kTangent };

/// Beyond this, `subtract_quarter_turns` has too few digits of pi. Even 2^20 covers rotary
/// embeddings of a million tokens.
template <class V>
inline constexpr Element<V> kLargestReducedAngle = Double<V> && target::kHasFma ? 0x1p40 : 0x1p20;

/// `angle - quarters * pi / 2`.
template <class V>
NOCK_INLINE V subtract_quarter_turns(V angle, V quarters) {
  if constexpr (target::kHasFma) {
    angle = add_product(quarters, by_precision<V>(-0x1.921fb6p0F, -0x1.921fb54442d18p0), angle);
    angle = add_product(quarters, by_precision<V>(0x1.777a5cp-25F, -0x1.1a62633145c07p-54), angle);
    return add_product(quarters, by_precision<V>(0x1.ee59dap-50F, 0x1.f1976b7ed8fbcp-110), angle);
  } else if constexpr (Single<V>) {
    const auto wide = convert<f64>(quarters);
    return convert<f32>(convert<f64>(angle) - wide * 0x1.921fb544p0 - wide * 0x1.0b4611a626331p-34);
  } else {
    // All parts but the last have 33 bits, so their products are exact.
    return angle - quarters * 0x1.921fb544p0 - quarters * 0x1.0b4611a6p-34 -
           quarters * 0x1.3198a2ep-69 - quarters * 0x1.b839a252049c1p-104;
  }
}

// The fits reach past pi / 4, to 0.84 for f32 and 0.786 for f64, because a large angle's quadrant
// can be off by one.

template <class V>
NOCK_INLINE V reduced_sine(V r) {
  const V square = r * r;
  if constexpr (Single<V>) {
    return fma(polynomial(square, -0.166666493F, 0.00833182596F, -0.000194710607F) * square, r, r);
  } else {
    return fma(
        polynomial(square, -0.1666666666666663, 0.008333333333321875, -0.00019841269829405653,
                   2.7557313560062456e-06, -2.505073843282059e-08, 1.589570085031222e-10) *
            square,
        r, r);
  }
}

template <class V>
NOCK_INLINE V reduced_cosine(V r) {
  if constexpr (Single<V>) {
    return polynomial(r * r, 1.0F, -0.5F, 0.0416666344F, -0.00138867961F, 2.43769009e-05F);
  } else {
    return polynomial(r * r, 1.0, -0.5, 0.041666666666666595, -0.0013888888888873316,
                      2.4801587288974395e-05, -2.755731420653552e-07, 2.0875703695944592e-09,
                      -1.1358649491427859e-11);
  }
}

template <Single V>
NOCK_INLINE V reduced_tangent(V r) {
  const V square = r * r;
  return fma(polynomial(square, 0.33333385F, 0.133315057F, 0.0541852415F, 0.0206638798F,
                        0.0123670679F, -0.00176505779F, 0.00525038037F) *
                 square,
             r, r);
}

/// `if_odd` in the lanes where the lowest bit of `count` is set, else `if_even`.
template <class V>
NOCK_INLINE V by_parity(UnsignedBits<V> count, V if_even, V if_odd) {
  if constexpr (Single<V> || kVectorBytes > 16) {
    return (count & 1U) == 0U ? if_even : if_odd;
  } else {
    // SSE2 cannot compare 64-bit integers.
    return flip_sign(constant<V>(1), bit_cast<V>(count << 63)) > 0.0 ? if_even : if_odd;
  }
}

/// Replaces the lanes of `result` whose angle is too large, and only those, so that no lane
/// depends on its neighbours.
template <Circular Function, class V>
__attribute__((noinline, cold)) V redo_large_angles(V result, V angle) {
  const auto redo = [](Element<V> reduced, Element<V> x) -> Element<V> {
    if (x <= kLargestReducedAngle<V>) return reduced;
    if constexpr (Function == Circular::kSine) {
      return Single<V> ? __builtin_sinf(x) : __builtin_sin(x);
    } else if constexpr (Function == Circular::kCosine) {
      return Single<V> ? __builtin_cosf(x) : __builtin_cos(x);
    } else {
      return __builtin_tanf(x);
    }
  };
  return map_lanes(redo, result, angle);
}

/// For an angle that is not negative.
template <Circular Function, class V>
NOCK_INLINE V circular(V angle) {
  constexpr Element<V> kQuartersPerRadian = 0.6366197723675814;
  // The cosine is the sine a quarter turn later.
  constexpr Element<V> kShift = kRounder<V> + (Function == Circular::kCosine ? 1 : 0);
  const V shifted = add_product(angle, kQuartersPerRadian, constant<V>(kShift));
  const auto quadrant = bit_cast<UnsignedBits<V>>(shifted);
  const V r = subtract_quarter_turns(angle, shifted - kShift);

  V result;
  if constexpr (Function == Circular::kTangent) {
    const V tangent = reduced_tangent(r);
    result = by_parity(quadrant, tangent, -1.0F / tangent);
  } else {
    const V sine = reduced_sine(r);
    const V cosine = reduced_cosine(r);
    const V half_turn_as_sign = bit_cast<V>(quadrant << (8 * sizeof(Element<V>) - 2));
    result = flip_sign(by_parity(quadrant, sine, cosine), half_turn_as_sign);
  }

  if (any(less(constant<V>(kLargestReducedAngle<V>), angle))) [[unlikely]] {
    return redo_large_angles<Function>(result, angle);
  }
  return result;
}

}  // namespace detail

template <Floating V>
NOCK_INLINE V sin(V x) {
  return detail::flip_sign(detail::circular<detail::Circular::kSine>(abs(x)), x);
}

template <Floating V>
NOCK_INLINE V cos(V x) {
  return detail::circular<detail::Circular::kCosine>(abs(x));
}

template <detail::Single V>
NOCK_INLINE V tan(V x) {
  return detail::flip_sign(detail::circular<detail::Circular::kTangent>(abs(x)), x);
}

}  // namespace nock::kernel
