/// Loads and stores. Addresses need no alignment, strides and offsets count elements, and the
/// memory of an inactive lane is never touched. An inactive lane loads as zero.
#pragma once

#include "nock/kernel/encoding.h"
#include "nock/kernel/vector.h"

namespace nock::kernel {
namespace detail {

template <class T>
struct __attribute__((packed, may_alias)) Unaligned {
  T value;
};

template <class T>
NOCK_INLINE T read(const void* address) {
  return static_cast<const Unaligned<T>*>(address)->value;
}

template <class T>
NOCK_INLINE void write(void* address, T value) {
  static_cast<Unaligned<T>*>(address)->value = value;
}

NOCK_INLINE bool is_active(int /*index*/, Full /*lanes*/) { return true; }
NOCK_INLINE bool is_active(int index, Tail lanes) { return index == 0 || index < lanes.count; }

/// Loads lane `i` from `source[offset(i)]`. Inactive lanes read lane 0's element again, which
/// needs no branch.
template <int N, class S, class Offset, class Lanes>
NOCK_INLINE Vec<Compute<S>, N> load_each(const S* source, Offset offset, Lanes lanes) {
  const auto raw = generate<N>([&](int i) NOCK_INLINE_LAMBDA {
    return read<Raw<S>>(source + (is_active(i, lanes) ? offset(i) : offset(0)));
  });
  return fill_inactive(decode<S>(raw), 0, lanes);
}

}  // namespace detail

template <int N, class S, class Lanes = Full>
NOCK_INLINE Vec<Compute<S>, N> load_strided(const S* source, i64 stride, Lanes lanes = {}) {
  return detail::load_each<N>(source, [=](int i) NOCK_INLINE_LAMBDA { return i * stride; }, lanes);
}

/// `offsets` is a `Vec<i64, N>`.
template <class S, class Offsets, class Lanes = Full>
NOCK_INLINE Vec<Compute<S>, kWidth<Offsets>> gather(const S* source, Offsets offsets,
                                                    Lanes lanes = {}) {
  return detail::load_each<kWidth<Offsets>>(
      source, [&](int i) NOCK_INLINE_LAMBDA { return detail::lane(offsets, i); }, lanes);
}

template <class S, class V, class Lanes = Full>
NOCK_INLINE void store_strided(S* destination, i64 stride, V v, Lanes lanes = {}) {
  const auto raw = detail::encode<S>(v);
  const auto store_lane = [&](int i) NOCK_INLINE_LAMBDA {
    if (!detail::is_active(i, lanes)) return false;
    detail::write(destination + i * stride, detail::lane(raw, i));
    return true;
  };
  [&]<int... I>(detail::Indices<I...>) NOCK_INLINE_LAMBDA {
    static_cast<void>((store_lane(I) && ...));
  }(detail::kIndices<kWidth<V>>);
}

template <int N, class S, class Lanes = Full>
NOCK_INLINE Vec<Compute<S>, N> load(const S* source, Lanes lanes = {}) {
  using RawVector = Vec<detail::Raw<S>, N>;
  if constexpr (kSame<Lanes, Full> || N == 1) {
    return detail::decode<S>(detail::read<RawVector>(source));
  } else if constexpr (target::kMasksMemory<RawVector>) {
    return detail::decode<S>(target::load_prefix<RawVector>(source, lanes.count));
  } else {
    return load_strided<N>(source, 1, lanes);
  }
}

/// A whole register of `T` that repeats the 16 bytes at `source`.
template <class T>
NOCK_INLINE Vec<T, kLanes<T>> load_repeated(const T* source) {
  if constexpr (kVectorBytes == 16) {
    return load<kLanes<T>>(source);
  } else {
    return target::load_repeated<Vec<T, kLanes<T>>>(source);
  }
}

/// Rounds to nearest even for bf16 and f16, wraps for narrow integers, and stores a mask as 0 or 1.
template <class S, class V, class Lanes = Full>
NOCK_INLINE void store(S* destination, V v, Lanes lanes = {}) {
  if constexpr (kSame<Lanes, Full> || kWidth<V> == 1) {
    detail::write(destination, detail::encode<S>(v));
  } else if constexpr (target::kMasksMemory<Vec<detail::Raw<S>, kWidth<V>>>) {
    target::store_prefix(destination, detail::encode<S>(v), lanes.count);
  } else {
    store_strided(destination, 1, v, lanes);
  }
}

}  // namespace nock::kernel
