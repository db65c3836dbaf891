/// The functions without vector code: all of f64, and the rarer ones of f32. They call the C
/// library lane by lane, through builtins, which need no header.
#pragma once

#include "nock/kernel/approximation.h"
#include "nock/kernel/elementary.h"
#include "nock/kernel/vector.h"

namespace nock::kernel {

#define NOCK_LIBM_UNARY(Kind, name, builtin)                              \
  template <detail::Kind V>                                               \
  NOCK_INLINE V name(V v) {                                               \
    return detail::map_lanes([](Element<V> x) { return builtin(x); }, v); \
  }

#define NOCK_LIBM_BINARY(Kind, name, builtin)                                                 \
  template <detail::Kind V>                                                                   \
  NOCK_INLINE V name(V a, V b) {                                                              \
    return detail::map_lanes([](Element<V> x, Element<V> y) { return builtin(x, y); }, a, b); \
  }

#define NOCK_LIBM_F64(define, name) define(Double, name, __builtin_##name)
#define NOCK_LIBM_BOTH(define, name) \
  define(Single, name, __builtin_##name##f) NOCK_LIBM_F64(define, name)

NOCK_LIBM_F64(NOCK_LIBM_UNARY, exp)
NOCK_LIBM_F64(NOCK_LIBM_UNARY, exp2)
NOCK_LIBM_F64(NOCK_LIBM_UNARY, expm1)
NOCK_LIBM_F64(NOCK_LIBM_UNARY, log)
NOCK_LIBM_F64(NOCK_LIBM_UNARY, log2)
NOCK_LIBM_F64(NOCK_LIBM_UNARY, log10)
NOCK_LIBM_F64(NOCK_LIBM_UNARY, log1p)
NOCK_LIBM_F64(NOCK_LIBM_UNARY, tanh)
NOCK_LIBM_F64(NOCK_LIBM_UNARY, erf)
NOCK_LIBM_F64(NOCK_LIBM_UNARY, sin)
NOCK_LIBM_F64(NOCK_LIBM_UNARY, cos)

NOCK_LIBM_BOTH(NOCK_LIBM_UNARY, erfc)
NOCK_LIBM_BOTH(NOCK_LIBM_UNARY, tan)
NOCK_LIBM_BOTH(NOCK_LIBM_UNARY, asin)
NOCK_LIBM_BOTH(NOCK_LIBM_UNARY, acos)
NOCK_LIBM_BOTH(NOCK_LIBM_UNARY, atan)
NOCK_LIBM_BOTH(NOCK_LIBM_UNARY, sinh)
NOCK_LIBM_BOTH(NOCK_LIBM_UNARY, cosh)
NOCK_LIBM_BOTH(NOCK_LIBM_UNARY, asinh)
NOCK_LIBM_BOTH(NOCK_LIBM_UNARY, acosh)
NOCK_LIBM_BOTH(NOCK_LIBM_UNARY, atanh)
NOCK_LIBM_BOTH(NOCK_LIBM_BINARY, atan2)
NOCK_LIBM_BOTH(NOCK_LIBM_BINARY, pow)

#undef NOCK_LIBM_BOTH
#undef NOCK_LIBM_F64
#undef NOCK_LIBM_BINARY
#undef NOCK_LIBM_UNARY

template <detail::Double V>
NOCK_INLINE V sigmoid(V x) {
  const V decay = exp(-abs(x));
  return (x < 0.0 ? decay : detail::constant<V>(1)) / (decay + 1.0);
}

}  // namespace nock::kernel
