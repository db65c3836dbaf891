/// Accumulators for reductions over f32, f64, i32 and i64. Each starts at its identity and has:
///
///     add(v, lanes)   takes in the active lanes of `v`; the others may hold anything
///     lanewise()      the result of each lane on its own
///     total()         the result over all lanes
#pragma once

#include "nock/kernel/elementary.h"
#include "nock/kernel/vector.h"

namespace nock::kernel {
namespace detail {

/// Combines the two halves of `v` until one lane is left.
template <class V, class Combine>
NOCK_INLINE Element<V> fold(V v, Combine combine) {
  if constexpr (kWidth<V> == 1) {
    return v;
  } else {
    return fold(combine(half<0>(v), half<1>(v)), combine);
  }
}

/// The largest or the smallest value, or NaN if there was one.
template <class T, int N, bool Largest>
class Extremum {
 public:
  template <class Lanes = Full>
  NOCK_INLINE void add(Vec<T, N> v, Lanes lanes = {}) {
    v = fill_inactive(v, identity(), lanes);
    best_ = better(v, best_);
    if constexpr (Floating<T>) nan_ = is_nan(v) ? v : nan_;
  }

  [[nodiscard]] NOCK_INLINE Vec<T, N> lanewise() const { return is_nan(nan_) ? nan_ : best_; }

  [[nodiscard]] NOCK_INLINE T total() const {
    const T best = fold(best_, [](auto a, auto b) NOCK_INLINE_LAMBDA { return better(a, b); });
    // Subtracting zero keeps even -0.0.
    return best - fold(nan_, [](auto a, auto b) NOCK_INLINE_LAMBDA { return a + b; });
  }

 private:
  static constexpr T identity() {
    if constexpr (Floating<T>) {
      return Largest ? -kInfinity : kInfinity;
    } else {
      constexpr T kMaximum = static_cast<T>(~UnsignedBits<T>{} >> 1);
      return Largest ? -kMaximum - 1 : kMaximum;
    }
  }

  template <class V>
  static NOCK_INLINE V better(V a, V b) {
    return Largest ? larger(a, b) : smaller(a, b);
  }

  /// Ignores NaN, so that one instruction is all that an iteration waits for.
  Vec<T, N> best_ = splat<N>(identity());
  /// NaN in the lanes that saw one, else zero.
  Vec<T, N> nan_{};
};

}  // namespace detail

template <class T, int N>
using Maximum = detail::Extremum<T, N, true>;

template <class T, int N>
using Minimum = detail::Extremum<T, N, false>;

/// Floats are summed in short blocks, and the blocks with compensation, so the error does not grow
/// with the length.
template <class T, int N>
class Sum {
 public:
  template <class Lanes = Full>
  NOCK_INLINE void add(Vec<T, N> v, Lanes lanes = {}) {
    block_ += detail::fill_inactive(v, 0, lanes);
    if constexpr (Floating<T>) {
      if (--room_ == 0) [[unlikely]] {
        close_block();
      }
    }
  }

  [[nodiscard]] NOCK_INLINE Vec<T, N> lanewise() const { return closed_ + block_; }

  [[nodiscard]] NOCK_INLINE T total() const {
    return detail::fold(lanewise(), [](auto a, auto b) NOCK_INLINE_LAMBDA { return a + b; });
  }

 private:
  static constexpr int kBlockLength = 32;

  /// What the addition rounds away starts the next block, unless the sum is no longer finite.
  NOCK_INLINE void close_block() {
    const Vec<T, N> sum = closed_ + block_;
    const Vec<T, N> lost = block_ - (sum - closed_);
    closed_ = sum;
    block_ = abs(lost) < T{detail::kInfinity} ? lost : Vec<T, N>{};
    room_ = kBlockLength;
  }

  Vec<T, N> closed_{};
  Vec<T, N> block_{};
  int room_ = kBlockLength;
};

template <class T, int N>
class Product {
 public:
  template <class Lanes = Full>
  NOCK_INLINE void add(Vec<T, N> v, Lanes lanes = {}) {
    product_ *= detail::fill_inactive(v, 1, lanes);
  }

  [[nodiscard]] NOCK_INLINE Vec<T, N> lanewise() const { return product_; }

  [[nodiscard]] NOCK_INLINE T total() const {
    return detail::fold(product_, [](auto a, auto b) NOCK_INLINE_LAMBDA { return a * b; });
  }

 private:
  Vec<T, N> product_ = splat<N>(T{1});
};

}  // namespace nock::kernel
