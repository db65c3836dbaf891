#include "nock/kernel/reduce.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

#include "kernel/lanes.h"

namespace nock::kernel {
namespace {

template <class T>
struct Reduction {
  std::array<T, 16> lanewise;
  T total;
};

/// Reduces the first `count` values. Those behind them fill the inactive lanes.
template <template <class, int> class Accumulator, class T, int N>
Reduction<T> reduce(const T* values, int count) {
  Accumulator<T, N> accumulator;
  int done = 0;
  for (; done + N <= count; done += N) accumulator.add(read_lanes<N>(values + done));
  if (done < count) accumulator.add(read_lanes<N>(values + done), Tail{count - done});
  Reduction<T> result{{}, accumulator.total()};
  write_lanes(result.lanewise.data(), accumulator.lanewise());
  return result;
}

/// The values are such that the order of combining them does not matter.
template <class T>
__attribute__((noinline)) void check(Reduction<T> (*reduce)(const T*, int), int width, T identity,
                                     T (*combine)(T, T)) {
  using Limits = std::numeric_limits<T>;
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 400; ++trial) {
    const int count = trial < 40 ? trial : static_cast<int>(random() % 2000);
    std::vector<T> values(count + width, Floating<T> ? Limits::quiet_NaN() : 1000);
    for (int i = 0; i < count; ++i) values[i] = random() % 2 == 0 ? 1 : -1;
    const std::array<T, 6> rare = {
        4, -4, 8, Limits::infinity(), -Limits::infinity(), Limits::quiet_NaN()};
    for (int i = 0; i < std::min(count, trial % 4); ++i) {
      values[random() % count] = rare[random() % rare.size()];
    }

    Reduction<T> expected{{}, identity};
    std::fill_n(expected.lanewise.begin(), width, identity);
    for (int i = 0; i < count; ++i) {
      expected.lanewise[i % width] = combine(expected.lanewise[i % width], values[i]);
      expected.total = combine(expected.total, values[i]);
    }
    const Reduction<T> result = reduce(values.data(), count);
    ASSERT_TRUE(identical(result.total, expected.total) &&
                std::ranges::equal(result.lanewise, expected.lanewise, identical<T>))
        << count << " values at width " << width << " give " << result.total << ", not "
        << expected.total;
  }
}

template <class T>
void check_accumulators() {
  for_each_width<kLanes<T>>([]<int N>() {
    using Limits = std::numeric_limits<T>;
    constexpr T kHighest = Floating<T> ? Limits::infinity() : Limits::max();
    constexpr T kLowest = Floating<T> ? -Limits::infinity() : Limits::lowest();
    check<T>(reduce<Sum, T, N>, N, 0, [](T a, T b) { return a + b; });
    check<T>(reduce<Product, T, N>, N, 1, [](T a, T b) { return a * b; });
    check<T>(reduce<Maximum, T, N>, N, kLowest,
             [](T a, T b) { return std::isnan(b) ? b : std::max(a, b); });
    check<T>(reduce<Minimum, T, N>, N, kHighest,
             [](T a, T b) { return std::isnan(b) ? b : std::min(a, b); });
  });
}

TEST(Reduce, F32) { check_accumulators<f32>(); }
TEST(Reduce, F64) { check_accumulators<f64>(); }
TEST(Reduce, I32) { check_accumulators<i32>(); }
TEST(Reduce, I64) { check_accumulators<i64>(); }

template <int N>
f64 relative_error_of_long_sum(const std::vector<f32>& pattern) {
  const size_t repeats = 100'000'000 / pattern.size();
  Sum<f32, N> sum;
  for (size_t repeat = 0; repeat < repeats; ++repeat) {
    for (size_t i = 0; i < pattern.size(); i += N) sum.add(read_lanes<N>(&pattern[i]));
  }
  f64 exact = 0;
  for (const f32 value : pattern) exact += static_cast<f64>(value) * static_cast<f64>(repeats);
  return std::abs(sum.total() / exact - 1);
}

TEST(Reduce, LongSumsStayAccurate) {
  // Equal terms are the worst case, because their rounding errors do not cancel.
  std::vector<f32> pattern(4000, 0.1F);
  EXPECT_LT(relative_error_of_long_sum<1>(pattern), 5e-7);
  EXPECT_LT(relative_error_of_long_sum<kLanes<f32>>(pattern), 5e-7);

  std::mt19937_64 random(1);
  for (f32& value : pattern) value = std::uniform_real_distribution<f32>()(random);
  EXPECT_LT(relative_error_of_long_sum<kLanes<f32>>(pattern), 2e-7);
}

}  // namespace
}  // namespace nock::kernel
