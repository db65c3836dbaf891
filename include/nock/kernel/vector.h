/// Building vectors and moving their lanes.
#pragma once

#include "nock/kernel/target.h"
#include "nock/kernel/types.h"

namespace nock::kernel {

inline constexpr int kVectorBytes = target::kVectorBytes;
inline constexpr int kVectorRegisters = target::kVectorRegisters;

template <class T>
inline constexpr int kLanes = kVectorBytes / sizeof(T);

template <int N, class T>
NOCK_INLINE Vec<T, N> splat(T value) {
  // Adding zero would turn -0.0 into 0.0. Subtracting it changes nothing, and is folded away.
  return value - Vec<T, N>{};
}

/// 0, 1, ..., N - 1.
template <class T, int N>
NOCK_INLINE Vec<T, N> iota() {
  return []<int... I>(detail::Indices<I...>)
             NOCK_INLINE_LAMBDA { return Vec<T, N>{static_cast<T>(I)...}; }(detail::kIndices<N>);
}

namespace detail {

/// `value` in every lane of a `V`.
template <class V>
NOCK_INLINE V constant(Element<V> value) {
  return splat<kWidth<V>>(value);
}

template <class V>
NOCK_INLINE Element<V> lane(V v, [[maybe_unused]] int index) {
  if constexpr (kWidth<V> == 1) {
    return v;
  } else {
    return v[index];
  }
}

/// The vector of `function(0)`, ..., `function(N - 1)`.
template <int N, class Function>
NOCK_INLINE auto generate(Function function) {
  return [&]<int... I>(Indices<I...>) NOCK_INLINE_LAMBDA {
    return Vec<decltype(function(0)), N>{function(I)...};
  }(kIndices<N>);
}

/// Applies a scalar function to each lane in a loop, for work that is slow anyway and not worth
/// repeating in the code.
template <class Function, class V, class... Others>
NOCK_INLINE V map_lanes(Function function, V v, Others... others) {
  if constexpr (kWidth<V> == 1) {
    return function(v, others...);
  } else {
    V result{};
    for (int i = 0; i < kWidth<V>; ++i) result[i] = function(v[i], others[i]...);
    return result;
  }
}

/// The lower (0) or upper (1) half of the lanes.
template <int Which, class V>
NOCK_INLINE auto half(V v) {
  constexpr int kHalf = kWidth<V> / 2;
  if constexpr (kHalf == 1) {
    return v[Which];
  } else {
    return [&]<int... I>(Indices<I...>) NOCK_INLINE_LAMBDA {
      return __builtin_shufflevector(v, v, (Which * kHalf + I)...);
    }(kIndices<kHalf>);
  }
}

/// `static_cast<T>` on each lane.
template <class T, class V>
NOCK_INLINE Vec<T, kWidth<V>> convert(V v) {
  constexpr int kCount = kWidth<V>;
#ifdef __clang__
  constexpr bool kBuiltinIsBest = true;
#else
  // GCC splits the builtin in halves when the lane size changes, but it turns a vector built from
  // converted lanes into one instruction.
  constexpr bool kBuiltinIsBest = sizeof(T) == sizeof(Element<V>);
#endif
  if constexpr (kCount == 1) {
    return static_cast<T>(v);
  } else if constexpr (kBuiltinIsBest) {
    return __builtin_convertvector(v, Vec<T, kCount>);
  } else {
    return [&]<int... I>(Indices<I...>) NOCK_INLINE_LAMBDA {
      return Vec<T, kCount>{static_cast<T>(v[I])...};
    }(kIndices<kCount>);
  }
}

/// As a built-in comparison gives it, ready for `?:`.
template <class V>
NOCK_INLINE auto is_nan(V v) {
  return v != v;  // NOLINT(misc-redundant-expression)
}

/// The `Mask` for the result of a built-in comparison, which is a `bool` for scalars and has lanes
/// as wide as the operands' for vectors.
template <class Comparison>
NOCK_INLINE auto to_mask(Comparison comparison) {
  if constexpr (kSame<Comparison, bool>) {
    return -static_cast<i32>(comparison);
  } else {
    return convert<i32>(comparison);
  }
}

}  // namespace detail

/// `a * b + c`, rounded once where the target has the instruction and twice elsewhere.
template <class V>
NOCK_INLINE V fma(V a, V b, V c) {
  if constexpr (!Floating<V> || !target::kHasFma) {
    return a * b + c;
  } else if constexpr (kSame<V, f32>) {
    return __builtin_fmaf(a, b, c);
  } else if constexpr (kSame<V, f64>) {
    return __builtin_fma(a, b, c);
  } else if constexpr (target::kFusesVector<V>) {
    return target::fma(a, b, c);
  } else {
    return detail::generate<kWidth<V>>([&](int i)
                                           NOCK_INLINE_LAMBDA { return fma(a[i], b[i], c[i]); });
  }
}

/// The lanes that count.
template <int N>
NOCK_INLINE Mask<N> active(Full /*lanes*/) {
  return splat<N>(i32{-1});
}

template <int N>
NOCK_INLINE Mask<N> active(Tail lanes) {
  return detail::to_mask(iota<i32, N>() < lanes.count);
}

namespace detail {

/// `v` in the lanes that count and `filler` in the others.
template <class V>
NOCK_INLINE V fill_inactive(V v, Element<V> /*filler*/, Full /*lanes*/) {
  return v;
}

template <class V>
NOCK_INLINE V fill_inactive(V v, Element<V> filler, Tail lanes) {
  using Index = Element<SignedBits<V>>;
  return iota<Index, kWidth<V>>() < static_cast<Index>(lanes.count) ? v : constant<V>(filler);
}

}  // namespace detail
}  // namespace nock::kernel
