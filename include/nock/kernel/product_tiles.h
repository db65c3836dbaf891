/// Register tiles of `C = A * B`. They read B, the weights, where it lies: nothing of it is packed
/// ahead of time. C is a thread's own tile, padded so that whole vectors can be stored in it.
#pragma once

#include "nock/kernel/loop.h"
#include "nock/kernel/reduce.h"

#define NOCK_UNROLL _Pragma("GCC unroll 16")

namespace nock::kernel {

/// Rows of contiguous elements.
template <class S>
struct Matrix {
  S* data;
  i64 stride;

  NOCK_INLINE S* operator[](i64 row) const { return data + row * stride; }
  [[nodiscard]] NOCK_INLINE Matrix from(i64 row, i64 column = 0) const {
    return {data + row * stride + column, stride};
  }
  NOCK_INLINE operator Matrix<const S>() const { return {data, stride}; }  // NOLINT(*-explicit-*)
};

namespace tiles {

template <class T>
using Wide = Vec<T, kLanes<T>>;

/// The elements in 16 bytes. Shuffles inside such a group are the cheap ones on every target.
template <class T>
inline constexpr int kGroup = 16 / sizeof(T);
template <class T>
inline constexpr int kGroups = kLanes<T> / kGroup<T>;

/// How many rows of a transposed B a tile reads side by side.
inline constexpr int kPanel = kVectorRegisters / 4;

/// In each group: the sums of `a`'s neighbouring lanes, then those of `b`'s.
template <class V>
NOCK_INLINE V add_neighbours(V a, V b) {
  constexpr int kSize = kGroup<Element<V>>;
  constexpr auto kEven = [](int lane) {
    const int pair = lane % kSize * 2;
    return lane / kSize * kSize + pair % kSize + pair / kSize * kWidth<V>;
  };
  return [&]<int... I>(detail::Indices<I...>) NOCK_INLINE_LAMBDA {
    return __builtin_shufflevector(a, b, kEven(I)...) +
           __builtin_shufflevector(a, b, (kEven(I) + 1)...);
  }(detail::kIndices<kWidth<V>>);
}

/// Lane `i` of each group is the sum of that group of `sums[i]`.
template <class V>
NOCK_INLINE V add_within_groups(const V* sums) {
  if constexpr (kGroup<Element<V>> == 2) {
    return add_neighbours(sums[0], sums[1]);
  } else {
    return add_neighbours(add_neighbours(sums[0], sums[1]), add_neighbours(sums[2], sums[3]));
  }
}

template <class V>
NOCK_INLINE auto add_groups(V v) {
  if constexpr (sizeof(V) == 16) {
    return v;
  } else {
    return add_groups(detail::half<0>(v) + detail::half<1>(v));
  }
}

/// Stores each group of `v` in a row of its own.
template <class T, class V>
NOCK_INLINE void store_groups(Matrix<T> c, V v) {
  if constexpr (sizeof(V) == 16) {
    store(c.data, v);
  } else {
    store_groups(c, detail::half<0>(v));
    store_groups(c.from(sizeof(V) / 32), detail::half<1>(v));
  }
}

/// `rows` rows of a matrix. The last one stands in for any that are missing from `kCount`, which
/// spares the code for narrower tiles.
template <class S, int kCount>
struct Rows {
  NOCK_INLINE Rows(Matrix<const S> matrix, i64 rows) {
    NOCK_UNROLL for (int i = 0; i < kCount; ++i) row[i] = matrix[minimum(i, rows - 1)];
  }

  const S* row[kCount];
};

/// `c[j] = dot(a, b[j])` for up to `kPanel` rows of `b`. It is bound by reading `b`.
template <class T, class A, class B>
NOCK_INLINE void dot_tile(T* c, const A* a, Matrix<const B> b, i64 rows, i64 depth) {
  constexpr int kCount = kLanes<T>;
  const Rows<B, kPanel> panel(b, rows);
  Wide<T> sums[kPanel] = {};
  sweep<kCount>({0, depth}, [&](i64 k, auto lanes) NOCK_INLINE_LAMBDA {
    const Wide<T> x = load<kCount>(a + k, lanes);
    NOCK_UNROLL for (int j = 0; j < kPanel; ++j) {
      sums[j] = fma(x, load<kCount>(panel.row[j] + k, lanes), sums[j]);
    }
  });
  NOCK_UNROLL for (int j = 0; j < kPanel; j += kGroup<T>) {
    store(c + j, add_groups(add_within_groups(sums + j)));
  }
}

/// Memory to bring closer while a tile computes: two lines for each step of its loop.
struct Lookahead {
  const char* next;
  i64 step;
};

/// `kVectors * kGroups` rows of A by `kPanel` rows of a transposed B.
///
/// A vector holds one group of consecutive `k` from each of several rows of A, and meets one group
/// of a row of B, repeated by the load itself. So rows are padded to 4, not to 16, packing A is a
/// copy of groups, not a transpose, and the loop has only loads and multiply-adds.
template <int kVectors, class T>
NOCK_INLINE void group_tile(Matrix<T> c, const T* packed, const Rows<T, kPanel>& panel, i64 depth,
                            Lookahead& ahead) {
  Wide<T> sums[kVectors][kPanel] = {};
  const char* next = ahead.next;
  const auto step = [&](auto load_b) NOCK_INLINE_LAMBDA {
    Wide<T> a[kVectors];
    NOCK_UNROLL for (int v = 0; v < kVectors; ++v) a[v] = load<kLanes<T>>(packed + v * kLanes<T>);
    NOCK_UNROLL for (int j = 0; j < kPanel; ++j) {
      const Wide<T> b = load_b(panel.row[j]);
      NOCK_UNROLL for (int v = 0; v < kVectors; ++v) sums[v][j] = fma(a[v], b, sums[v][j]);
    }
    packed += kVectors * kLanes<T>;
  };
  i64 k = 0;
  for (; k + kGroup<T> <= depth; k += kGroup<T>) {
    __builtin_prefetch(next, 0, 2);
    __builtin_prefetch(next + ahead.step, 0, 2);
    next += 2 * ahead.step;
    step([&](const T* row) NOCK_INLINE_LAMBDA { return load_repeated(row + k); });
  }
  if (k < depth) {
    step([&](const T* row) NOCK_INLINE_LAMBDA {
      T last[kGroup<T>];
      store(last, load<kGroup<T>>(row + k, Tail{static_cast<int>(depth - k)}));
      return load_repeated(last);
    });
  }
  ahead.next = next;
  NOCK_UNROLL for (int v = 0; v < kVectors; ++v) {
    NOCK_UNROLL for (int j = 0; j < kPanel; j += kGroup<T>) {
      store_groups(c.from(v * kGroups<T>, j), add_within_groups(sums[v] + j));
    }
  }
}

/// Adds up to `kRows` rows of A times `kVectors` vectors of each row of a plain B to `c`.
/// `lanes` is for the last vector.
template <int kRows, int kVectors, class T, class B, class Lanes>
NOCK_INLINE void outer_tile(Matrix<T> c, Matrix<const T> a, i64 rows, Matrix<const B> b, i64 depth,
                            bool is_first, Lanes lanes) {
  constexpr int kCount = kLanes<T>;
  const Rows<T, kRows> left(a, rows);
  Wide<T> sums[kRows][kVectors] = {};
  const auto each = [](auto visit) NOCK_INLINE_LAMBDA {
    NOCK_UNROLL for (int i = 0; i < kRows; ++i) {
      NOCK_UNROLL for (int v = 0; v < kVectors; ++v) visit(i, v);
    }
  };
  for (i64 k = 0; k < depth; ++k) {
    Wide<T> right[kVectors];
    NOCK_UNROLL for (int v = 0; v < kVectors; ++v) {
      const B* source = b[k] + v * kCount;
      right[v] = v + 1 < kVectors ? load<kCount>(source) : load<kCount>(source, lanes);
    }
    each([&](int i, int v) NOCK_INLINE_LAMBDA {
      sums[i][v] = fma(splat<kCount>(left.row[i][k]), right[v], sums[i][v]);
    });
  }
  if (!is_first) {
    each([&](int i, int v) NOCK_INLINE_LAMBDA { sums[i][v] += load<kCount>(c[i] + v * kCount); });
  }
  each([&](int i, int v) NOCK_INLINE_LAMBDA { store(c[i] + v * kCount, sums[i][v]); });
}

}  // namespace tiles
}  // namespace nock::kernel
