/// The f32 sine and cosine.
#pragma once

#include "nock/kernel/approximation.h"
#include "nock/kernel/elementary.h"
#include "nock/kernel/logic.h"
#include "nock/kernel/vector.h"

namespace nock::kernel {
namespace detail {

/// Beyond this, three floats of pi are too few. It covers rotary embeddings of a million tokens.
inline constexpr f32 kLargestReducedAngle = 0x1p20F;

/// `angle - quarters * pi / 2`.
template <class V>
NOCK_INLINE V subtract_quarter_turns(V angle, V quarters) {
  if constexpr (target::kHasFma) {
    angle = add_product(quarters, -0x1.921fb6p0F, angle);
    angle = add_product(quarters, 0x1.777a5cp-25F, angle);
    return add_product(quarters, 0x1.ee59dap-50F, angle);
  } else {
    const auto wide = convert<f64>(quarters);
    return convert<f32>(convert<f64>(angle) - wide * 0x1.921fb544p0 - wide * 0x1.0b4611a626331p-34);
  }
}

/// Replaces the lanes of `result` whose angle is too large, and only those, so that no lane
/// depends on its neighbours.
template <bool Cosine, class V>
__attribute__((noinline, cold)) V redo_large_angles(V result, V angle) {
  const auto redo = [](f32 reduced, f32 x) {
    if (x <= kLargestReducedAngle) return reduced;
    return Cosine ? __builtin_cosf(x) : __builtin_sinf(x);
  };
  return map_lanes(redo, result, angle);
}

/// For an angle that is not negative.
template <bool Cosine, class V>
NOCK_INLINE V sine_or_cosine(V angle) {
  using Bits = UnsignedBits<V>;
  constexpr f32 kQuartersPerRadian = 0.636619772F;
  // The cosine is the sine a quarter turn later.
  constexpr f32 kShift = kRounder + (Cosine ? 1 : 0);
  const V shifted = add_product(angle, kQuartersPerRadian, constant<V>(kShift));
  const auto quadrant = bit_cast<Bits>(shifted);

  // Both fits reach to 0.84, past pi / 4, because a large angle's quadrant can be off by one.
  const V r = subtract_quarter_turns(angle, shifted - kShift);
  const V square = r * r;
  const V sine =
      fma(polynomial(square, -0.166666493F, 0.00833182596F, -0.000194710607F) * square, r, r);
  const V cosine = polynomial(square, 1.0F, -0.5F, 0.0416666344F, -0.00138867961F, 2.43769009e-05F);
  const V result = flip_sign((quadrant & 1U) == 0U ? sine : cosine, bit_cast<V>(quadrant << 30));

  if (any(less(constant<V>(kLargestReducedAngle), angle))) [[unlikely]] {
    return redo_large_angles<Cosine>(result, angle);
  }
  return result;
}

}  // namespace detail

template <detail::Single V>
NOCK_INLINE V sin(V x) {
  return detail::flip_sign(detail::sine_or_cosine<false>(abs(x)), x);
}

template <detail::Single V>
NOCK_INLINE V cos(V x) {
  return detail::sine_or_cosine<true>(abs(x));
}

}  // namespace nock::kernel
