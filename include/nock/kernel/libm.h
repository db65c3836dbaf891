/// The functions without vector code: the rarer ones, more of them for f64 than for f32. They call
/// the C library lane by lane, through builtins, which need no header.
#pragma once

#include "nock/kernel/approximation.h"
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

NOCK_LIBM_F64(NOCK_LIBM_UNARY, tan)
NOCK_LIBM_F64(NOCK_LIBM_UNARY, asin)
NOCK_LIBM_F64(NOCK_LIBM_UNARY, acos)
NOCK_LIBM_F64(NOCK_LIBM_UNARY, atan)
NOCK_LIBM_F64(NOCK_LIBM_BINARY, atan2)

NOCK_LIBM_BOTH(NOCK_LIBM_UNARY, erfc)
NOCK_LIBM_BOTH(NOCK_LIBM_UNARY, asinh)
NOCK_LIBM_BOTH(NOCK_LIBM_UNARY, acosh)
NOCK_LIBM_BOTH(NOCK_LIBM_UNARY, atanh)
NOCK_LIBM_BOTH(NOCK_LIBM_BINARY, pow)

#undef NOCK_LIBM_BOTH
#undef NOCK_LIBM_F64
#undef NOCK_LIBM_BINARY
#undef NOCK_LIBM_UNARY

}  // namespace nock::kernel
