/// bf16 and f16 by their definitions, as a reference for the bit tricks under test.
#pragma once

#include <algorithm>
#include <cmath>

#include "nock/kernel/types.h"

namespace nock::kernel {

template <class S>
struct HalfFormat {
  static constexpr int kFractionBits = kSame<S, bf16> ? 7 : 10;
  static constexpr int kBias = kSame<S, bf16> ? 127 : 15;

  static f64 value(u16 bits) {
    const int exponent = (bits & 0x7fff) >> kFractionBits;
    const int fraction = bits & ((1 << kFractionBits) - 1);
    const int significand = exponent == 0 ? fraction : fraction + (1 << kFractionBits);
    f64 size = std::ldexp(significand, std::max(exponent, 1) - kBias - kFractionBits);
    if (exponent > 2 * kBias) size = fraction == 0 ? INFINITY : NAN;
    return (bits & 0x8000) != 0 ? -size : size;
  }

  static f64 nearest(f64 x) {
    if (!std::isfinite(x)) return x;
    const f64 spacing = std::ldexp(1, std::max(std::ilogb(x), 1 - kBias) - kFractionBits);
    const f64 rounded = std::nearbyint(x / spacing) * spacing;
    return std::abs(rounded) < std::ldexp(2, kBias) ? rounded : std::copysign(INFINITY, x);
  }
};

}  // namespace nock::kernel
