/// How each storage type's bits map to and from the type that it is computed in.
#pragma once

#include "nock/kernel/vector.h"

namespace nock::kernel::detail {

/// The built-in type that holds the bits of an `S`.
template <class S>
using Raw = Choose<kHalfPrecision<S>, u16, Choose<kSame<S, boolean>, u8, S>>;

/// The low 8 or 16 bits of each 32-bit lane.
template <class T, class V>
NOCK_INLINE Vec<T, kWidth<V>> narrow(V v) {
  constexpr int kCount = kWidth<V>;
  if constexpr (target::kAvx512 || !target::kAvxRegister<V>) {
    return convert<T>(v);
  } else {
    // AVX2 has no narrowing move, and GCC finds the short sequence only for this spelling.
    return [&]<int... I>(Indices<I...>) NOCK_INLINE_LAMBDA {
      const auto pieces = bit_cast<Vec<T, sizeof(V) / sizeof(T)>>(v);
      return __builtin_shufflevector(pieces, pieces, (I * 4 / sizeof(T))...);
    }(kIndices<kCount>);
  }
}

/// The nearest bf16, ties to even, in the upper half of each lane. The lower half is arbitrary.
template <class V>
NOCK_INLINE UnsignedBits<V> nearest_bf16(V v) {
  using Bits = UnsignedBits<V>;
  const auto bits = bit_cast<Bits>(v);
  const Bits rounded = bits + 0x7fffU + ((bits >> 16) & 1U);
  // Rounding could carry a NaN's payload into the sign, or leave an infinity.
  return is_nan(v) ? constant<Bits>(0x7fc00000U) : rounded;
}

/// The difference between the exponent biases of f32 and f16, in an f32's exponent field.
inline constexpr i32 kF16Rebias = (127 - 15) << 23;

template <class V>
NOCK_INLINE Vec<u16, kWidth<V>> encode_f16(V v) {
  if constexpr (target::kConvertsF16<kWidth<V>>) {
    return target::to_f16<kWidth<V>>(v);
  } else {
    using Bits = SignedBits<V>;
    const Bits magnitude = bit_cast<Bits>(v) & 0x7fffffff;
    const auto size = bit_cast<V>(magnitude);
    const Bits normal = (magnitude - kF16Rebias + 0xfff + ((magnitude >> 13) & 1)) >> 13;
    // Floats next to 0.5 are spaced like f16's subnormals, so this addition does the rounding.
    const Bits subnormal = bit_cast<Bits>(size + 0.5F) - bit_cast<i32>(0.5F);
    Bits result = size < 0x1p-14F ? subnormal : normal;
    result = size < 0x1p16F ? result : constant<Bits>(0x7c00);
    result = is_nan(v) ? constant<Bits>(0x7e00) : result;
    return narrow<u16>(result | ((bit_cast<Bits>(v) >> 16) & 0x8000));
  }
}

template <class R>
NOCK_INLINE Vec<f32, kWidth<R>> decode_f16(R raw) {
  if constexpr (target::kConvertsF16<kWidth<R>>) {
    return target::from_f16<kWidth<R>>(raw);
  } else {
    using Bits = Vec<i32, kWidth<R>>;
    const Bits bits = convert<i32>(raw);
    const Bits magnitude = bits & 0x7fff;
    const Bits normal = (magnitude << 13) + kF16Rebias;
    const auto subnormal = bit_cast<Bits>(convert<f32>(magnitude) * 0x1p-24F);
    Bits result = magnitude < 0x400 ? subnormal : normal;
    result = magnitude < 0x7c00 ? result : normal | 0x7f800000;
    return bit_cast<Vec<f32, kWidth<R>>>(result | ((bits & 0x8000) << 16));
  }
}

template <class S, class R>
NOCK_INLINE Vec<Compute<S>, kWidth<R>> decode(R raw) {
  if constexpr (kSame<S, bf16>) {
    return bit_cast<Vec<f32, kWidth<R>>>(convert<u32>(raw) << 16);
  } else if constexpr (kSame<S, f16>) {
    return decode_f16(raw);
  } else if constexpr (kSame<S, boolean>) {
    return to_mask(convert<i32>(raw) != 0);
  } else {
    return convert<Compute<S>>(raw);
  }
}

template <class S, class V>
NOCK_INLINE Vec<Raw<S>, kWidth<V>> encode(V v) {
  static_assert(kSame<Element<V>, Compute<S>>, "cast the value before storing it");
  if constexpr (kSame<S, bf16>) {
    return narrow<u16>(nearest_bf16(v) >> 16);
  } else if constexpr (kSame<S, f16>) {
    return encode_f16(v);
  } else if constexpr (kSame<S, boolean>) {
    return narrow<u8>(v & 1);
  } else if constexpr (sizeof(S) < 4) {
    return narrow<S>(v);
  } else {
    return v;
  }
}

}  // namespace nock::kernel::detail
