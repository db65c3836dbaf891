/// Batched matrix products. The result goes through a small tile to an epilogue, which computes
/// what follows the product while the tile is in cache, and stores it. So the tiles are compiled
/// once for a model, however many different epilogues it has.
#pragma once

#include "nock/kernel/multiplier.h"

namespace nock::kernel {

struct ProductSizes {
  i64 batches;
  i64 rows;
  i64 columns;
  i64 depth;
};

template <class A, class B>
struct Factors {
  Matrix<const A> a;
  Matrix<const B> b;
};

/// `tile[0][0]` is the element at the start of both ranges. Rows are numbered through all batches.
template <class T>
using Epilogue = void (*)(const Call& call, Matrix<const T> tile, Range rows, Range columns);

namespace detail {

/// How many rows to multiply at a time: as many as stay in the second-level cache, in blocks of
/// about equal size.
NOCK_INLINE i64 rows_per_block(i64 rows, i64 row_bytes) {
  constexpr i64 kBlockBytes = 448 << 10;
  constexpr i64 kMostRows = 16 * kRowUnit;
  if (rows <= kRowUnit) return rows;
  const i64 most = minimum(maximum(kBlockBytes / (row_bytes + 1), 2 * kRowUnit), kMostRows);
  if (rows <= most) return rows;
  const i64 blocks = (rows + most - 1) / most;
  return padded_rows((rows + blocks - 1) / blocks);
}

struct ProductShare {
  Range batches;
  Block block;
};

NOCK_INLINE ProductShare share_product(const Call& call, ProductSizes sizes) {
  const Block whole{{0, sizes.rows}, {0, sizes.columns}};
  if (call.parts == 1 || divides_well(call, sizes.batches)) {
    return {share(call, sizes.batches), whole};
  }
  // Each thread reads all of the factor that is not divided, so the larger one is. A thread then
  // also meets the same weights in every call, and they stay in its own cache.
  if (sizes.rows > sizes.columns) {
    return {{0, sizes.batches}, {share(call, sizes.rows, 4), whole.columns}};
  }
  return {{0, sizes.batches}, {whole.rows, share(call, sizes.columns, 16)}};
}

}  // namespace detail

/// This thread's share of a product. An epilogue's columns start at a multiple of 16.
template <template <class, class, bool> class Form, bool kOneRow, class A, class B>
__attribute__((noinline)) void multiply(const Call& call, ProductSizes sizes,
                                        Factors<A, B> (*locate)(const Call& call, i64 batch),
                                        Epilogue<Compute<A>> finish) {
  using T = Compute<A>;
  using Multiplier = Form<A, B, kOneRow>;
  const auto [batches, block] = detail::share_product(call, sizes);
  const i64 height =
      kOneRow ? 1 : detail::rows_per_block(block.rows.size(), sizes.depth * sizeof(T));
  const i64 width = minimum(height == 1 ? 4096 : 64, padded_columns(block.columns.size()));
  const i64 tile_size = (height == 1 ? 1 : padded_rows(height)) * width;
  Scratch scratch(call,
                  Scratch::bytes<T>(tile_size) + Multiplier::scratch_bytes(height, sizes.depth));
  const Matrix<T> tile{scratch.take<T>(tile_size), width};
  Multiplier multiplier(scratch, height, sizes.depth);

  for (i64 batch = batches.begin; batch < batches.end; ++batch) {
    const auto [a, b] = locate(call, batch);
    for (i64 row = block.rows.begin; row < block.rows.end; row += height) {
      const i64 rows = minimum(block.rows.end - row, height);
      const i64 first = batch * sizes.rows + row;
      multiplier.take_rows(a.from(row), rows);
      for (i64 column = block.columns.begin; column < block.columns.end; column += width) {
        const Range columns{column, minimum(block.columns.end, column + width)};
        multiplier.multiply(tile, Multiplier::from_column(b, column), columns.size());
        finish(call, tile, {first, first + rows}, columns);
      }
    }
  }
}

}  // namespace nock::kernel
