/// Multiplies a block of rows of A by any part of B, into a thread's own tile.
///
/// Both multipliers have one interface. `take_rows` prepares the rows; `multiply` then fills a tile
/// that has room for `padded_rows(rows)` by `padded_columns(columns)`. `kOneRow` promises a single
/// row, which spares the compiler the wider tiles.
#pragma once

#include "nock/kernel/product_tiles.h"

namespace nock::kernel {

/// Every tile's height divides this.
inline constexpr i64 kRowUnit = 12;

NOCK_INLINE i64 padded_rows(i64 rows) { return round_up(rows, kRowUnit); }
NOCK_INLINE i64 padded_columns(i64 columns) { return round_up(columns, 16); }

/// Copies `rows` by `columns`, converting the type.
template <class To, class From>
void copy_rows(Matrix<To> to, Matrix<const From> from, i64 rows, i64 columns) {
  constexpr int kCount = kLanes<Compute<To>>;
  for (i64 row = 0; row < rows; ++row) {
    sweep<kCount>({0, columns}, [&](i64 i, auto lanes) NOCK_INLINE_LAMBDA {
      store(to[row] + i, load<kCount>(from[row] + i, lanes), lanes);
    });
  }
}

/// `matrix` itself if it has the type `T`, or else a converted copy in `room`.
template <class T, class S>
NOCK_INLINE Matrix<const T> widened(Matrix<const S> matrix, i64 rows, i64 columns, T* room) {
  if constexpr (kSame<S, T>) {
    return matrix;
  } else {
    copy_rows<T, S>({room, columns}, matrix, rows, columns);
    return {room, columns};
  }
}

/// For a B stored as `[columns, depth]`, as a linear layer's weights and attention's keys are.
template <class A, class B, bool kOneRow>
class TransposedMultiplier {
 public:
  using T = Compute<A>;

  static NOCK_INLINE i64 scratch_bytes(i64 most_rows, i64 depth) {
    return Scratch::bytes<T>(packed_size(most_rows, depth)) + Scratch::bytes<T>(panel_size(depth));
  }

  NOCK_INLINE TransposedMultiplier(Scratch& scratch, i64 most_rows, i64 depth)
      : depth_(depth),
        packed_(scratch.take<T>(packed_size(most_rows, depth))),
        panel_(scratch.take<T>(panel_size(depth))) {}

  static NOCK_INLINE Matrix<const B> from_column(Matrix<const B> b, i64 column) {
    return b.from(column);
  }

  NOCK_INLINE void take_rows(Matrix<const A> a, i64 rows) {
    first_row_ = a.data;
    rows_ = rows;
    if constexpr (!kOneRow) {
      if (rows > 1) pack(a);
    }
  }

  NOCK_INLINE void multiply(Matrix<T> c, Matrix<const B> b, i64 columns) const {
    if constexpr (!kOneRow) {
      if (rows_ > 1) return multiply_packed(c, b, columns);
    }
    multiply_row(c.data, b, columns);
  }

 private:
  static constexpr int kGroup = tiles::kGroup<T>;
  static constexpr int kGroups = tiles::kGroups<T>;
  static constexpr int kPanel = tiles::kPanel;

  static NOCK_INLINE i64 packed_size(i64 rows, i64 depth) {
    return kOneRow ? 0 : round_up(rows, kGroups) * round_up(depth, kGroup);
  }
  static NOCK_INLINE i64 panel_size(i64 depth) {
    return kOneRow || kSame<B, T> ? 0 : kPanel * depth;
  }

  /// How many of the `left` vectors of rows the next tile takes. One alone is the slowest tile.
  static NOCK_INLINE i64 tile_vectors(i64 left) { return left == 4 ? 2 : minimum(left, 3); }

  [[nodiscard]] NOCK_INLINE i64 vectors() const { return (rows_ + kGroups - 1) / kGroups; }

  /// Lays the rows out in the order in which the tiles read them.
  __attribute__((noinline)) void pack(Matrix<const A> a) {
    const i64 depth = depth_;
    T* tile = packed_;
    for (i64 first = 0, count = 0; first < vectors(); first += count) {
      count = tile_vectors(vectors() - first);
      for (i64 vector = 0; vector < count; ++vector) {
        const i64 row = (first + vector) * kGroups;
        const tiles::Rows<A, kGroups> source(a.from(row), rows_ - row);
        T* target = tile + vector * kLanes<T>;
        sweep<kGroup>({0, depth}, [&](i64 k, auto lanes) NOCK_INLINE_LAMBDA {
          NOCK_UNROLL for (int i = 0; i < kGroups; ++i) {
            store(target + i * kGroup, load<kGroup>(source.row[i] + k, lanes));
          }
          target += count * kLanes<T>;
        });
      }
      tile += count * kGroups * round_up(depth, kGroup);
    }
  }

  __attribute__((noinline)) void multiply_row(T* c, Matrix<const B> b, i64 columns) const {
    for (i64 j = 0; j < columns; j += kPanel) {
      tiles::dot_tile(c + j, first_row_, b.from(j), columns - j, depth_);
    }
  }

  __attribute__((noinline)) void multiply_packed(Matrix<T> c, Matrix<const B> b,
                                                 i64 columns) const {
    const i64 depth = depth_;
    const i64 total = vectors();
    // The tiles of one panel fetch the next one between them, so memory and arithmetic overlap.
    const i64 passes = (total + 2) / 3;
    const i64 step = (kPanel * kGroup * i64{sizeof(B)} / 2 + passes - 1) / passes;
    for (i64 j = 0; j < columns; j += kPanel) {
      const i64 width = minimum(columns - j, kPanel);
      const tiles::Rows<T, kPanel> panel(widened(b.from(j), width, depth, panel_), width);
      tiles::Lookahead ahead{reinterpret_cast<const char*>(b[j + kPanel]), step};
      const T* packed = packed_;
      for (i64 first = 0, count = 0; first < total; first += count) {
        count = tile_vectors(total - first);
        const Matrix<T> tile = c.from(first * kGroups, j);
        if (count == 3) {
          tiles::group_tile<3>(tile, packed, panel, depth, ahead);
        } else if (count == 2) {
          tiles::group_tile<2>(tile, packed, panel, depth, ahead);
        } else {
          tiles::group_tile<1>(tile, packed, panel, depth, ahead);
        }
        packed += count * kGroups * round_up(depth, kGroup);
      }
    }
  }

  i64 depth_;
  T* packed_;
  T* panel_;
  const A* first_row_ = nullptr;
  i64 rows_ = 0;
};

/// For a B stored as `[depth, columns]`, as attention's values are.
template <class A, class B, bool kOneRow>
class PlainMultiplier {
 public:
  using T = Compute<A>;

  static NOCK_INLINE i64 scratch_bytes(i64 most_rows, i64 depth) {
    return Scratch::bytes<T>(kSame<A, T> ? 0 : most_rows * depth) + Scratch::bytes<T>(kStripSize);
  }

  NOCK_INLINE PlainMultiplier(Scratch& scratch, i64 most_rows, i64 depth)
      : depth_(depth),
        room_(scratch.take<T>(kSame<A, T> ? 0 : most_rows * depth)),
        strip_(scratch.take<T>(kStripSize)) {}

  static NOCK_INLINE Matrix<const B> from_column(Matrix<const B> b, i64 column) {
    return b.from(0, column);
  }

  /// Only the first `depth` elements of each row count from here on.
  NOCK_INLINE void limit_depth(i64 depth) { depth_ = depth; }

  NOCK_INLINE void take_rows(Matrix<const A> a, i64 rows) {
    a_ = widened(a, rows, depth_, room_);
    rows_ = rows;
  }

  NOCK_INLINE void multiply(Matrix<T> c, Matrix<const B> b, i64 columns) const {
    if constexpr (!kOneRow) {
      if (rows_ > 1) return multiply_strips<kTileRows>(c, b, columns, kStripDepth);
    }
    // A few long rows of B at a time are what the hardware prefetcher can follow.
    multiply_strips<1>(c, b, columns, columns > kStripWidth ? 16 : kStripDepth);
  }

 private:
  static constexpr int kTileRows = 6;
  static constexpr int kTileVectors = kVectorRegisters / 8;
  /// A strip of B stays in the first-level cache while every row of A meets it.
  static constexpr i64 kStripWidth = i64{kTileVectors} * kLanes<T>;
  static constexpr i64 kStripDepth = 96;
  static constexpr i64 kStripSize = kOneRow ? 0 : kStripWidth * kStripDepth;

  template <int kRows>
  __attribute__((noinline)) void multiply_strips(Matrix<T> c, Matrix<const B> b, i64 columns,
                                                 i64 strip_depth) const {
    for (i64 k = 0; k == 0 || k < depth_; k += strip_depth) {
      const i64 depth = minimum(depth_ - k, strip_depth);
      for (i64 j = 0; j < columns; j += kStripWidth) {
        const i64 width = minimum(columns - j, kStripWidth);
        if constexpr (kRows == 1) {
          multiply_strip<1>(c.from(0, j), k, b.from(k, j), depth, width);
        } else {
          multiply_strip<kRows>(c.from(0, j), k, close_by(b.from(k, j), depth, width), depth,
                                width);
        }
      }
    }
  }

  /// Rows that lie far apart compete for the same few cache sets, so a much used strip is copied.
  NOCK_INLINE Matrix<const T> close_by(Matrix<const B> strip, i64 depth, i64 width) const {
    if constexpr (kSame<B, T>) {
      if (strip.stride <= kStripWidth || rows_ <= kRowUnit) return strip;
    }
    const Matrix<T> copy{strip_, round_up(width, kLanes<T>)};
    copy_rows<T, B>(copy, strip, depth, width);
    return copy;
  }

  template <int kRows, class S>
  NOCK_INLINE void multiply_strip(Matrix<T> c, i64 k, Matrix<const S> b, i64 depth,
                                  i64 width) const {
    constexpr int kCount = kLanes<T>;
    i64 j = 0;
    const auto tiles_of = [&]<int kVectors>(auto lanes) NOCK_INLINE_LAMBDA {
      for (i64 i = 0; i < rows_; i += kRows) {
        tiles::outer_tile<kRows, kVectors>(c.from(i, j), a_.from(i, k), rows_ - i, b.from(0, j),
                                           depth, k == 0, lanes);
      }
      j += i64{kVectors} * kCount;
    };
    if (width == kStripWidth) tiles_of.template operator()<kTileVectors>(Full{});
    if constexpr (kTileVectors > 2) {
      if (width - j >= 2 * kCount) tiles_of.template operator()<2>(Full{});
    }
    if (width - j >= kCount) tiles_of.template operator()<1>(Full{});
    if (j < width) tiles_of.template operator()<1>(Tail{static_cast<int>(width - j)});
  }

  i64 depth_;
  T* room_;
  T* strip_;
  Matrix<const T> a_{};
  i64 rows_ = 0;
};

}  // namespace nock::kernel
