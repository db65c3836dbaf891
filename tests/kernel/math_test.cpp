#include "nock/kernel/math.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <numbers>
#include <random>
#include <vector>

#include "kernel/lanes.h"

namespace nock::kernel {
namespace {

constexpr int kWidest = kLanes<f32>;

/// In units of the spacing of floats at `exact`. A wrong sign or NaN is infinitely far off.
f64 ulp_error(f32 result, f64 exact) {
  if (std::isnan(exact) || std::isnan(result)) {
    return std::isnan(exact) && std::isnan(result) ? 0 : INFINITY;
  }
  if (std::signbit(result) != std::signbit(exact)) return INFINITY;
  const auto size = [](f64 x) { return std::min(std::abs(x), 0x1p128); };
  const int exponent = std::clamp(std::ilogb(exact), -126, 127);
  return std::ldexp(std::abs(size(result) - size(exact)), 23 - exponent);
}

/// Edge values, a sweep of all exponents, the range that models use, and the floats around each
/// point where an approximation changes its method or cancels.
std::vector<f32> make_arguments() {
  std::vector<f32> arguments = edge_values<f32>();
  for (u64 bits = 0; bits >> 32 == 0; bits += 65521) {
    arguments.push_back(std::bit_cast<f32>(static_cast<u32>(bits)));
  }
  std::mt19937_64 random(1);
  for (const f32 deviation : {1.0F, 50.0F, 3e5F}) {
    std::normal_distribution<f32> normal(0, deviation);
    for (int i = 0; i < 20000; ++i) arguments.push_back(normal(random));
  }
  for (const f32 point : {0x1p-126F, 0x1p-25F, 0.70710678F, 1.0F, 4.0F, 10.0F, 20.0F, 87.33654F,
                          88.72284F, 89.0F, 103.97208F, 104.0F, 128.0F, 150.0F, 0x1p20F}) {
    for (int step = -64; step <= 64; ++step) {
      const auto x = std::bit_cast<f32>(std::bit_cast<i32>(point) + step);
      arguments.insert(arguments.end(), {x, -x});
    }
  }
  for (int quarters = 1; quarters < 700000; quarters += 1 + quarters / 1000) {
    arguments.push_back(static_cast<f32>(quarters * std::numbers::pi / 2));
  }
  arguments.resize((arguments.size() / kWidest + 1) * kWidest);
  return arguments;
}

using Step = void (*)(const f32*, f32*);

template <class Function, int N>
void step(const f32* arguments, f32* results) {
  write_lanes(results, Function{}(read_lanes<N>(arguments)));
}

std::vector<f32> run(Step step, int width, const std::vector<f32>& arguments) {
  std::vector<f32> results(arguments.size());
  for (size_t i = 0; i < arguments.size(); i += width) step(&arguments[i], &results[i]);
  return results;
}

void check_accuracy(Step scalar, Step pair, Step widest, f64 (*exact)(f64), f64 bound) {
  static const std::vector<f32> arguments = make_arguments();
  const std::vector<f32> scalars = run(scalar, 1, arguments);
  const std::vector<f32> pairs = run(pair, 2, arguments);
  const std::vector<f32> results = run(widest, kWidest, arguments);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const f32 x = arguments[i];
    ASSERT_LE(ulp_error(results[i], exact(x)), bound) << "at " << x;
    ASSERT_TRUE(identical(results[i], scalars[i]) && identical(results[i], pairs[i])) << "at " << x;
    if (x == 0 || std::isinf(x)) {
      ASSERT_TRUE(identical(results[i], static_cast<f32>(exact(x)))) << "at " << x;
    }
  }
}

f64 logistic(f64 x) { return x < 0 ? std::exp(x) / (1 + std::exp(x)) : 1 / (1 + std::exp(-x)); }

// The bounds are those of docs/numerics.md.
#define ACCURACY_TEST(name, exact, with_fma, without_fma)                              \
  TEST(Accuracy, name) {                                                               \
    const auto function = [](auto x) { return name(x); };                              \
    using Function = decltype(function);                                               \
    check_accuracy(                                                                    \
        step<Function, 1>, step<Function, 2>, step<Function, kWidest>,                 \
        [](f64 x) { return exact(x); }, target::kHasFma ? (with_fma) : (without_fma)); \
    EXPECT_LANES(f64, name(a), exact(a));                                              \
  }

ACCURACY_TEST(exp, std::exp, 1.0, 1.3)
ACCURACY_TEST(exp2, std::exp2, 1.0, 1.2)
ACCURACY_TEST(expm1, std::expm1, 1.6, 1.8)
ACCURACY_TEST(log, std::log, 1.3, 1.3)
ACCURACY_TEST(log2, std::log2, 1.7, 2.7)
ACCURACY_TEST(log10, std::log10, 1.8, 2.8)
ACCURACY_TEST(log1p, std::log1p, 1.3, 1.3)
ACCURACY_TEST(tanh, std::tanh, 2.5, 2.6)
ACCURACY_TEST(sigmoid, logistic, 2.5, 2.5)
ACCURACY_TEST(erf, std::erf, 2.5, 2.8)
ACCURACY_TEST(sin, std::sin, 1.8, 1.7)
ACCURACY_TEST(cos, std::cos, 1.9, 1.7)

TEST(Math, WholePowersAreExact) {
  for (int n = -149; n <= 127; ++n) {
    EXPECT_EQ(exp2(static_cast<f32>(n)), std::ldexp(1.0F, n));
    EXPECT_EQ(log2(std::ldexp(1.0F, n)), n);
  }
  for (int n = 0; n <= 10; ++n) EXPECT_EQ(log10(static_cast<f32>(std::pow(10, n))), n);
}

/// An underflow would mean a slow subnormal on the way to the zero.
TEST(Math, MaskedScoresGiveZeroWithoutUnderflow) {
  const auto sum = [](auto x) { return exp(x) + exp2(x) + sigmoid(x); };
  const volatile Step opaque = step<decltype(sum), kWidest>;
  for (const f32 score : {-151.0F, -1e4F, -1e9F, -3e38F, -INFINITY}) {
    const std::vector<f32> scores(kWidest, score);
    std::feclearexcept(FE_UNDERFLOW);
    const std::vector<f32> results = run(opaque, kWidest, scores);
    EXPECT_EQ(std::fetestexcept(FE_UNDERFLOW), 0) << score;
    EXPECT_TRUE(identical(results[0], 0.0F)) << score;
  }
}

template <class T>
void check_libm() {
  EXPECT_LANES(T, erfc(a), std::erfc(a));
  EXPECT_LANES(T, tan(a), std::tan(a));
  EXPECT_LANES(T, asin(a), std::asin(a));
  EXPECT_LANES(T, acos(a), std::acos(a));
  EXPECT_LANES(T, atan(a), std::atan(a));
  EXPECT_LANES(T, sinh(a), std::sinh(a));
  EXPECT_LANES(T, cosh(a), std::cosh(a));
  EXPECT_LANES(T, asinh(a), std::asinh(a));
  EXPECT_LANES(T, acosh(a), std::acosh(a));
  EXPECT_LANES(T, atanh(a), std::atanh(a));
  EXPECT_LANES(T, atan2(a, b), std::atan2(a, b));
  EXPECT_LANES(T, pow(a, b), std::pow(a, b));
}

TEST(Math, LibmF32) { check_libm<f32>(); }
TEST(Math, LibmF64) { check_libm<f64>(); }

/// Modulo 2^64, from the highest bit of the exponent down.
u64 integer_power(i64 base, i64 exponent) {
  if (exponent < 0) return base == 1 || base == -1 ? integer_power(base, exponent & 1) : 0;
  if (exponent == 0) return 1;
  const u64 root = integer_power(base, exponent / 2);
  return root * root * (exponent % 2 == 1 ? base : 1);
}

TEST(Math, IntegerPowers) {
  EXPECT_LANES(i32, pow(a, b), integer_power(a, b));
  EXPECT_LANES(i64, pow(a, b), integer_power(a, b));
}

}  // namespace
}  // namespace nock::kernel
