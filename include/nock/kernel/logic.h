/// Comparisons, masks and operations on bits.
#pragma once

#include "nock/kernel/vector.h"

namespace nock::kernel {

template <class V>
NOCK_INLINE Mask<kWidth<V>> equal(V a, V b) {
  return detail::to_mask(a == b);
}

template <class V>
NOCK_INLINE Mask<kWidth<V>> not_equal(V a, V b) {
  return detail::to_mask(a != b);
}

template <class V>
NOCK_INLINE Mask<kWidth<V>> less(V a, V b) {
  return detail::to_mask(a < b);
}

template <class V>
NOCK_INLINE Mask<kWidth<V>> less_equal(V a, V b) {
  return detail::to_mask(a <= b);
}

/// `a` where the mask is set, else `b`.
template <class V>
NOCK_INLINE V select(Mask<kWidth<V>> mask, V a, V b) {
  // Blend instructions read the sign bit, so this test is free.
  return detail::convert<Element<detail::SignedBits<V>>>(mask) < 0 ? a : b;
}

template <class M>
NOCK_INLINE bool any(M mask) {
  if constexpr (kWidth<M> == 1) {
    return mask != 0;
  } else if constexpr (target::kAvxRegister<M>) {
    return target::any(mask);
  } else {
    return any(detail::half<0>(mask) | detail::half<1>(mask));
  }
}

template <Integral V>
NOCK_INLINE V bit_and(V a, V b) {
  return a & b;
}

template <Integral V>
NOCK_INLINE V bit_or(V a, V b) {
  return a | b;
}

template <Integral V>
NOCK_INLINE V bit_xor(V a, V b) {
  return a ^ b;
}

template <Integral V>
NOCK_INLINE V bit_not(V v) {
  return ~v;
}

/// Zero for a count that is negative or at least the number of bits.
template <Integral V>
NOCK_INLINE V shift_left(V v, V count) {
  constexpr Element<V> kLastBit = 8 * sizeof(Element<V>) - 1;
  return (count & ~kLastBit) == 0 ? v << (count & kLastBit) : V{};
}

/// Keeps the sign, which is all that is left for a count that is negative or too large.
template <Integral V>
NOCK_INLINE V shift_right(V v, V count) {
  constexpr Element<V> kLastBit = 8 * sizeof(Element<V>) - 1;
  return v >> ((count & ~kLastBit) == 0 ? count : detail::constant<V>(kLastBit));
}

}  // namespace nock::kernel
