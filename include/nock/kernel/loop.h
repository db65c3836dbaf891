/// What generated loops stand on: operands, a thread's share of the work, and checks.
#pragma once

#include "nock/kernel/abi.h"
#include "nock/kernel/arithmetic.h"
#include "nock/kernel/memory.h"

namespace nock::kernel {

template <class S>
NOCK_INLINE S* address(const Call& call, int operand) {
  return static_cast<S*>(call.addresses[call.operands[operand]]);
}

NOCK_INLINE i64 symbol(const Call& call, int operand) {
  return call.symbols[call.operands[operand]];
}

// Formulas of sizes mix `i64` with plain literals, which the templates of these names refuse.
NOCK_INLINE i64 minimum(i64 a, i64 b) { return a < b ? a : b; }
NOCK_INLINE i64 maximum(i64 a, i64 b) { return a < b ? b : a; }
NOCK_INLINE i64 floor_divide(i64 a, i64 b) { return floor_divide<i64>(a, b); }

NOCK_INLINE constexpr i64 round_up(i64 value, i64 multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

struct Range {
  i64 begin;
  i64 end;

  [[nodiscard]] NOCK_INLINE i64 size() const { return end - begin; }
};

/// This thread's part of `count` items, cut only at multiples of `unit`.
NOCK_INLINE Range share(const Call& call, i64 count, i64 unit = 1) {
  if (call.parts == 1) return {0, count};
  const i64 units = (count + unit - 1) / unit;
  return {minimum(count, units * call.part / call.parts * unit),
          minimum(count, units * (call.part + 1) / call.parts * unit)};
}

/// Whether whole items give every thread about the same amount.
NOCK_INLINE bool divides_well(const Call& call, i64 count) {
  return count >= i64{8} * call.parts || count % call.parts == 0;
}

struct Block {
  Range rows;
  Range columns;
};

/// This thread's part of a table: some rows if there are enough, or else some columns, cut at
/// multiples of `unit`.
NOCK_INLINE Block share_block(const Call& call, i64 rows, i64 columns, i64 unit = 64) {
  if (call.parts == 1 || divides_well(call, rows) || columns < unit * call.parts) {
    return {share(call, rows), {0, columns}};
  }
  return {{0, rows}, share(call, columns, unit)};
}

/// Calls `body(rows, columns)` for each tile of `block`. A loop that reads across rows then finds
/// each cache line still there when the next row needs it.
template <class Body>
NOCK_INLINE void for_each_tile(Block block, Body body) {
  constexpr i64 kRows = 128;
  constexpr i64 kColumns = 32;
  for (i64 row = block.rows.begin; row < block.rows.end; row += kRows) {
    for (i64 column = block.columns.begin; column < block.columns.end; column += kColumns) {
      body(Range{row, minimum(row + kRows, block.rows.end)},
           Range{column, minimum(column + kColumns, block.columns.end)});
    }
  }
}

/// Calls `body(i, lanes)` for each vector of `N` in `range`. Its size is a multiple of `kMultiple`;
/// where that rules out a last, partial vector, no code is made for one.
template <int N, i64 kMultiple = 1, class Body>
NOCK_INLINE void sweep(Range range, Body body) {
  i64 i = range.begin;
  for (; i + N <= range.end; i += N) body(i, Full{});
  if constexpr (kMultiple % N != 0) {
    if (i < range.end) body(i, Tail{static_cast<int>(range.end - i)});
  }
}

/// Hands out pieces of a block of memory, each aligned to 64.
class Scratch {
 public:
  template <class T>
  static NOCK_INLINE i64 bytes(i64 count) {
    return round_up(count * i64{sizeof(T)}, 64);
  }

  NOCK_INLINE Scratch(const Call& call, i64 total_bytes)
      : next_(static_cast<char*>(call.scratch(&call, total_bytes))) {}

  template <class T>
  NOCK_INLINE T* take(i64 count) {
    next_ += bytes<T>(count);
    return reinterpret_cast<T*>(next_ - bytes<T>(count));
  }

 private:
  char* next_;
};

/// `index` as a position among `size`, or a failure. Inactive lanes may give anything.
template <bool kNegativeWraps, class V, class Lanes = Full>
NOCK_INLINE V checked_index(const Call& call, V index, i64 size, Lanes lanes = {}) {
  constexpr int kCount = kWidth<V>;
  const V wrapped = kNegativeWraps ? index + (index >> 63 & size) : index;
  const auto bad = (less(wrapped, V{}) | less_equal(splat<kCount>(size), wrapped));
  if (any(bad & active<kCount>(lanes))) [[unlikely]] {
    int first = 0;
    while (detail::lane(bad, first) == 0) ++first;
    call.fail(Fault::kIndexOutOfRange, detail::lane(index, first), size);
    __builtin_unreachable();
  }
  return wrapped;
}

template <class V, class Lanes = Full>
NOCK_INLINE V checked_divisor(const Call& call, V divisor, Lanes lanes = {}) {
  if (any(equal(divisor, V{}) & active<kWidth<V>>(lanes))) [[unlikely]] {
    call.fail(Fault::kDivisionByZero, 0, 0);
    __builtin_unreachable();
  }
  return divisor;
}

}  // namespace nock::kernel
