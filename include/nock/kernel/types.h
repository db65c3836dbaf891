/// The scalar and vector types of generated kernels. Like every kernel header, it includes no
/// standard header, because parsing one would cost more than compiling a small kernel.
#pragma once

#define NOCK_INLINE __attribute__((always_inline)) inline
/// The same for a lambda; it goes after the parameter list.
#define NOCK_INLINE_LAMBDA __attribute__((always_inline))

namespace nock::kernel {

using i8 = __INT8_TYPE__;
using u8 = __UINT8_TYPE__;
using i16 = __INT16_TYPE__;
using u16 = __UINT16_TYPE__;
using i32 = __INT32_TYPE__;
using u32 = __UINT32_TYPE__;
using i64 = __INT64_TYPE__;
using u64 = __UINT64_TYPE__;
using f32 = float;
using f64 = double;

/// These three exist only in memory. A load turns them into `Compute<S>`.
struct bf16 {
  u16 bits;
};
struct f16 {
  u16 bits;
};
struct boolean {
  u8 bits;  ///< Any nonzero byte is true.
};

template <class A, class B>
inline constexpr bool kSame = __is_same(A, B);

namespace detail {

template <bool Condition, class A, class B>
struct Choice {
  using Type = A;
};
template <class A, class B>
struct Choice<false, A, B> {
  using Type = B;
};
template <bool Condition, class A, class B>
using Choose = typename Choice<Condition, A, B>::Type;

template <class T, int N>
struct VectorOf {
  // A typedef, because GCC drops this attribute from a dependent alias.
  typedef T Type __attribute__((vector_size(sizeof(T) * N)));
};
template <class T>
struct VectorOf<T, 1> {
  using Type = T;
};

template <class V>
auto first_lane(V v) {
  if constexpr (requires { v[0]; }) {
    return v[0];
  } else {
    return v;
  }
}

template <int... I>
struct Indices {};

template <int N, int... I>
struct CountTo : CountTo<N - 1, N - 1, I...> {};
template <int... I>
struct CountTo<0, I...> {
  using Type = Indices<I...>;
};

/// `Indices<0, ..., N - 1>`. Code that names every lane by a constant stays in registers, where a
/// loop over lanes would go through the stack.
template <int N>
inline constexpr typename CountTo<N>::Type kIndices{};

template <class S>
inline constexpr bool kHalfPrecision = kSame<S, bf16> || kSame<S, f16>;

}  // namespace detail

/// The type in which values stored as `S` are computed.
template <class S>
using Compute =
    detail::Choose<detail::kHalfPrecision<S>, f32, detail::Choose<(sizeof(S) < 4), i32, S>>;

/// `N` lanes of `T`, for a power of two `N`. One lane is plain `T`.
template <class T, int N>
using Vec = typename detail::VectorOf<T, N>::Type;

/// A boolean per lane, 0 or -1, whatever type was compared.
template <int N>
using Mask = Vec<i32, N>;

template <class V>
using Element = decltype(detail::first_lane(V{}));

template <class V>
inline constexpr int kWidth = sizeof(V) / sizeof(Element<V>);  // NOLINT(*-sizeof-expression)

/// Scalars and vectors of f32 or f64.
template <class V>
concept Floating = kSame<Element<V>, f32> || kSame<Element<V>, f64>;

/// Scalars and vectors of i32 or i64.
template <class V>
concept Integral = kSame<Element<V>, i32> || kSame<Element<V>, i64>;

/// Every lane counts.
struct Full {};

/// Only the first `count` lanes count, where 0 < count < N.
struct Tail {
  int count;
};

namespace detail {

/// The integers with the size and width of `V`.
template <class V>
using SignedBits = Vec<Choose<sizeof(Element<V>) == 8, i64, i32>, kWidth<V>>;
template <class V>
using UnsignedBits = Vec<Choose<sizeof(Element<V>) == 8, u64, u32>, kWidth<V>>;

template <class To, class From>
NOCK_INLINE To bit_cast(From from) {
  return __builtin_bit_cast(To, from);
}

}  // namespace detail
}  // namespace nock::kernel
