#include "graph/shape/expr.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "graph/shape/symbols.h"
#include "graph/shape/view_map.h"
#include "throws_error.h"

namespace nock::graph {
namespace {

using Function = Expr::Function;
using Values = std::array<std::int64_t, 3>;

class Formulas : public testing::Test {
 protected:
  std::int64_t between(int low, int high) {
    return std::uniform_int_distribution<int>(low, high)(random_);
  }

  /// A formula, and its value at `at` worked out with plain integers.
  std::pair<Expr, std::int64_t> make(const Values& at, int depth) {
    if (depth == 0) {
      const std::int64_t pick = between(-4, 7);
      if (pick > 4) return {Expr::symbol(static_cast<int>(pick - 5)), at[pick - 5]};
      return {pick, pick};
    }
    const auto [a, x] = make(at, depth - 1);
    const auto [b, y] = make(at, depth - 1);
    switch (between(0, 6)) {
      case 0: return {a - b, x - y};
      case 1: return {a * b, x * y};
      case 2: return {Expr::apply(Function::kMin, a, b), std::min(x, y)};
      case 3: return {Expr::apply(Function::kLess, a, b), x < y ? 1 : 0};
      case 4: return {Expr::apply(Function::kFloorDivide, a, 4), x >> 2};
      default: return {a + b, x + y};
    }
  }

  Values point() { return {between(2, 9), between(2, 9), between(2, 9)}; }

 private:
  std::mt19937 random_{7};
};

TEST_F(Formulas, SimplifyingKeepsTheValue) {
  for (int trial = 0; trial < 2000; ++trial) {
    const Values at = point();
    const auto [formula, value] = make(at, 3);
    ASSERT_EQ(formula.evaluate(at), value) << formula;
    ASSERT_EQ(formula.substitute([&](SymbolId id) { return Expr(at[id]); }), Expr(value));
  }
}

TEST_F(Formulas, DivisionIsAnIdentityAndFindsExactFactors) {
  for (int trial = 0; trial < 1000; ++trial) {
    const Expr a = make(point(), 2).first;
    const Expr b = make(point(), 2).first;
    const auto [quotient, remainder] = a.divide(b);
    ASSERT_EQ(quotient * b + remainder, a);
    if (b != 0) {
      ASSERT_EQ((a * b).divide(b).quotient, a) << b;
    }
  }
}

TEST_F(Formulas, WhatIsProvedHolds) {
  Symbols symbols;
  for (int id = 0; id < 3; ++id) symbols.add({2, 5});
  int proved = 0;
  for (int trial = 0; trial < 2000; ++trial) {
    const Expr a = make(point(), 2).first;
    const Expr b = make(point(), 2).first;
    if (!symbols.proves_at_most(a, b)) continue;
    ++proved;
    for (const Values& at : {point(), point(), Values{2, 2, 2}}) {
      ASSERT_LE(a.evaluate(at), b.evaluate(at)) << a << " <= " << b;
    }
  }
  EXPECT_GT(proved, 200);
}

TEST_F(Formulas, AViewMapReachesTheViewsOwnElements) {
  const Symbols symbols;
  int found = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    const Sizes sizes{between(1, 4), between(1, 5), between(1, 6)};
    const TensorType base{kF32, sizes, contiguous_strides(sizes)};
    const TensorType view{kF32, {between(1, 3), between(1, 3)}, {between(0, 12), between(0, 3)}};
    const Expr offset = between(0, 9);
    const std::optional<ViewMap> map = ViewMap::find(view, offset, base, symbols);
    if (!map) continue;
    ++found;
    const Sizes last{view.sizes[0] - 1, view.sizes[1] - 1};
    const Sizes index = map->base_index(last);
    ASSERT_EQ(base.offset_of(index), offset + view.offset_of(last));
    for (int axis = 0; axis < 3; ++axis) {
      ASSERT_LT(index[axis].constant_term(), sizes[axis].constant_term());
    }
  }
  EXPECT_GT(found, 300);
}

TEST(Expr, PrintsAsItIsWritten) {
  const Expr s = Expr::symbol(0);
  EXPECT_EQ(concat((s - 1) * (s + 3) * -2), "-2*s0*s0 - 4*s0 + 6");
  EXPECT_EQ(concat(Expr::apply(Function::kFloorDivide, s * 6 + 4, 2)), "3*s0 + 2");
}

TEST(Expr, OverflowIsAnError) {
  const Expr square = Expr::symbol(0) * Expr::symbol(0);
  EXPECT_THAT([&] { square.evaluate(Values{std::int64_t{1} << 32}); },
              throws_error(ErrorKind::kValue, "64 bits"));
}

}  // namespace
}  // namespace nock::graph
