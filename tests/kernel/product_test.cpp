#include "nock/kernel/product.h"

#include <gtest/gtest.h>

#include <random>
#include <vector>

namespace nock::kernel {
namespace {

/// A product of small integers, which every order of summing gets exactly.
struct Problem {
  Call call;  ///< First, so that the callbacks can find the rest.
  ProductSizes sizes;
  bool is_transposed;
  std::vector<f32> a = {};
  std::vector<f32> b = {};
  std::vector<f32> c = {};
  std::vector<f32> scratch = {};

  static Problem& of(const Call& call) {
    return *reinterpret_cast<Problem*>(const_cast<Call*>(&call));
  }
};

constexpr f32 kCanary = 12345;

void* give_scratch(const Call* call, i64 bytes) {
  std::vector<f32>& scratch = Problem::of(*call).scratch;
  scratch.assign(bytes / 4 + 1, kCanary);
  return scratch.data();
}

Factors<f32, f32> locate(const Call& call, i64 batch) {
  const Problem& problem = Problem::of(call);
  const auto [batches, rows, columns, depth] = problem.sizes;
  return {{problem.a.data() + batch * rows * depth, depth},
          {problem.b.data(), problem.is_transposed ? depth : columns}};
}

/// Adds, so that an element that is given twice shows.
void finish(const Call& call, Matrix<const f32> tile, Range rows, Range columns) {
  Problem& problem = Problem::of(call);
  EXPECT_EQ(columns.begin % 16, 0);
  for (i64 i = 0; i < rows.size(); ++i) {
    for (i64 j = 0; j < columns.size(); ++j) {
      problem.c[(rows.begin + i) * problem.sizes.columns + columns.begin + j] += tile[i][j];
    }
  }
}

TEST(Product, ThePartsCoverRandomSizesExactlyAndStayInTheirScratch) {
  std::mt19937 random(11);
  const auto up_to = [&](unsigned most) { return static_cast<i64>(random() % (most + 1)); };
  for (int trial = 0; trial < 300; ++trial) {
    const ProductSizes sizes{1 + up_to(2), 1 + up_to(trial % 20 == 0 ? 250 : 30), 1 + up_to(90),
                             up_to(110)};
    Problem problem{{nullptr, nullptr, nullptr, 0, 1 + trial % 3, give_scratch, nullptr},
                    sizes,
                    trial % 2 == 0};
    problem.a.resize(sizes.batches * sizes.rows * sizes.depth);
    problem.b.resize(sizes.columns * sizes.depth);
    problem.c.resize(sizes.batches * sizes.rows * sizes.columns);
    for (auto* factor : {&problem.a, &problem.b}) {
      for (f32& element : *factor) element = static_cast<f32>(up_to(8) - 4);
    }
    for (Call& call = problem.call; call.part < call.parts; ++call.part) {
      problem.is_transposed ? multiply<TransposedMultiplier, false>(call, sizes, locate, finish)
                            : multiply<PlainMultiplier, false>(call, sizes, locate, finish);
      ASSERT_EQ(problem.scratch.back(), kCanary);
    }

    for (i64 at = 0; at < std::ssize(problem.c); ++at) {
      const i64 j = at % sizes.columns;
      f32 sum = 0;
      for (i64 k = 0; k < sizes.depth; ++k) {
        sum += problem.a[at / sizes.columns * sizes.depth + k] *
               problem.b[problem.is_transposed ? j * sizes.depth + k : k * sizes.columns + j];
      }
      ASSERT_EQ(problem.c[at], sum) << "trial " << trial << ", element " << at;
    }
  }
}

}  // namespace
}  // namespace nock::kernel
