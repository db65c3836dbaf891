/// Powers of integers.
#pragma once

#include "nock/kernel/logic.h"
#include "nock/kernel/vector.h"

namespace nock::kernel {

/// Wraps on overflow. As in torch, a negative exponent gives 0 unless the base is 1 or -1.
template <Integral V>
NOCK_INLINE V pow(V base, V exponent) {
  const V one = detail::constant<V>(1);
  // For a negative exponent only its parity matters.
  V remaining = exponent < 0 ? exponent & 1 : exponent;
  V result = one;
  for (V square = base; any(not_equal(remaining, V{})); square *= square) {
    result *= (remaining & 1) != 0 ? square : one;
    remaining >>= 1;
  }
  const V reciprocal = (base < 0 ? -base : base) == 1 ? result : V{};
  return exponent < 0 ? reciprocal : result;
}

}  // namespace nock::kernel
