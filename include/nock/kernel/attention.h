/// Scaled dot-product attention, a block of queries at a time, so memory is linear in the length.
#pragma once

#include "nock/kernel/math.h"
#include "nock/kernel/multiplier.h"

namespace nock::kernel {

struct AttentionSizes {
  i64 heads;  ///< Through all batches.
  i64 queries;
  i64 keys;
  i64 depth;
  i64 value_depth;
  f64 scale;
  bool is_causal;  ///< Query `i` sees keys 0 to `i`.
};

/// A `boolean` mask is true where a query may see a key, a float one is added, and `void` is none.
template <class S, class M>
struct Head {
  Matrix<const S> queries;
  Matrix<const S> keys;
  Matrix<const S> values;
  Matrix<const M> mask;
  Matrix<S> result;
};

namespace detail {

/// Turns the first `seen` scores of a row into weights that are not yet normalised, and the rest,
/// up to `count`, into zeros. Returns what normalises them: zero for a row that is fully masked.
template <class T, class M>
NOCK_INLINE T weigh_scores(T* scores, const M* mask, i64 seen, i64 count, T scale) {
  constexpr int kCount = kLanes<T>;
  const auto hidden = splat<kCount>(T{-kInfinity});
  // A NaN score is not tracked here: it makes the sum NaN.
  auto largest = hidden;
  sweep<kCount>({0, seen}, [&](i64 i, auto lanes) NOCK_INLINE_LAMBDA {
    auto score = load<kCount>(scores + i) * scale;
    if constexpr (kSame<M, boolean>) {
      score += select(load<kCount>(mask + i, lanes), Vec<T, kCount>{}, hidden);
    } else if constexpr (!kSame<M, void>) {
      score += load<kCount>(mask + i, lanes);
    }
    score = fill_inactive(score, -kInfinity, lanes);
    store(scores + i, score);
    largest = larger(score, largest);
  });
  T shift = fold(largest, [](auto a, auto b) NOCK_INLINE_LAMBDA { return larger(a, b); });
  if (shift == -kInfinity) shift = 0;

  Vec<T, kCount> sums{};
  i64 i = 0;
  for (; i < seen; i += kCount) {
    const auto weight = exp(load<kCount>(scores + i) - shift);
    store(scores + i, weight);
    sums += weight;
  }
  for (; i < count; i += kCount) store(scores + i, Vec<T, kCount>{});
  const T sum = fold(sums, [](auto a, auto b) NOCK_INLINE_LAMBDA { return a + b; });
  return sum == 0 ? 0 : 1 / sum;
}

}  // namespace detail

/// This thread's share of the attention. `kOneRow` promises a single query.
template <bool kOneRow, class S, class M>
__attribute__((noinline)) void attend(const Call& call, AttentionSizes sizes,
                                      Head<S, M> (*locate)(const Call& call, i64 head)) {
  using T = Compute<S>;
  using Scorer = TransposedMultiplier<S, S, kOneRow>;
  using Mixer = PlainMultiplier<T, S, kOneRow>;
  constexpr i64 kMostRows = kOneRow ? 1 : 4 * kRowUnit;
  const auto [heads, queries] = share_block(call, sizes.heads, sizes.queries, kRowUnit);
  const i64 height = minimum(queries.size(), kMostRows);
  const i64 tile_rows = kOneRow ? 1 : padded_rows(height);
  const i64 score_stride = padded_columns(sizes.keys);
  const i64 mixed_stride = padded_columns(sizes.value_depth);
  Scratch scratch(call, Scratch::bytes<T>(tile_rows * score_stride) +
                            Scratch::bytes<T>(tile_rows * mixed_stride) +
                            Scorer::scratch_bytes(height, sizes.depth) +
                            Mixer::scratch_bytes(height, sizes.keys));
  const Matrix<T> scores{scratch.take<T>(tile_rows * score_stride), score_stride};
  const Matrix<T> mixed{scratch.take<T>(tile_rows * mixed_stride), mixed_stride};
  Scorer scorer(scratch, height, sizes.depth);
  Mixer mixer(scratch, height, sizes.keys);

  for (i64 position = heads.begin; position < heads.end; ++position) {
    const Head<S, M> head = locate(call, position);
    for (i64 first = queries.begin; first < queries.end; first += height) {
      const i64 rows = minimum(queries.end - first, height);
      const auto seen_by = [&](i64 row) NOCK_INLINE_LAMBDA {
        return sizes.is_causal ? minimum(first + row + 1, sizes.keys) : sizes.keys;
      };
      const i64 keys = seen_by(rows - 1);
      scorer.take_rows(head.queries.from(first), rows);
      scorer.multiply(scores, head.keys, keys);

      T normaliser[kMostRows];
      for (i64 row = 0; row < rows; ++row) {
        const M* mask = nullptr;
        if constexpr (!kSame<M, void>) mask = head.mask[first + row];
        normaliser[row] = detail::weigh_scores(scores[row], mask, seen_by(row), keys,
                                               static_cast<T>(sizes.scale));
      }

      mixer.limit_depth(keys);
      mixer.take_rows(scores, rows);
      mixer.multiply(mixed, head.values, sizes.value_depth);
      for (i64 row = 0; row < rows; ++row) {
        sweep<kLanes<T>>({0, sizes.value_depth}, [&](i64 i, auto lanes) NOCK_INLINE_LAMBDA {
          store(head.result[first + row] + i, load<kLanes<T>>(mixed[row] + i) * normaliser[row],
                lanes);
        });
      }
    }
  }
}

}  // namespace nock::kernel
