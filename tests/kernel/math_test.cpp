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

using Exact = long double;

template <class T>
using Limits = std::numeric_limits<T>;

/// In units of the spacing of floats at `exact`. A wrong sign or NaN is infinitely far off.
template <class T>
Exact ulp_error(T result, Exact exact) {
  if (std::isnan(exact) || std::isnan(result)) {
    return std::isnan(exact) && std::isnan(result) ? 0 : INFINITY;
  }
  if (std::signbit(result) != std::signbit(exact)) return INFINITY;
  const Exact overflow = std::ldexp(1.0L, Limits<T>::max_exponent);
  const auto size = [&](Exact x) { return std::min(std::abs(x), overflow); };
  const int exponent =
      std::clamp(std::ilogb(exact), Limits<T>::min_exponent - 1, Limits<T>::max_exponent - 1);
  return std::ldexp(std::abs(size(result) - size(exact)), Limits<T>::digits - 1 - exponent);
}

/// Where an approximation changes its method, cancels, overflows or underflows.
template <class T>
std::vector<T> thresholds() {
  if constexpr (kSame<T, f32>) {
    return {0x1p-126F, 0x1p-25F,   0.5F,      0.70710678F, 1.0F,   4.0F,
            10.0F,     40.0F,      87.33654F, 88.72284F,   89.0F,  89.41599F,
            89.5F,     103.97208F, 104.0F,    128.0F,      150.0F, 0x1p20F};
  } else {
    // Unusually close to a multiple of pi / 2, and within the range of the vector code.
    constexpr f64 kCancelling = target::kHasFma ? 563416747700.2246 : 321307.9594422229;
    return {0x1p-1022,
            0x1p-54,
            0.7071067811865476,
            1.0,
            6.0,
            20.0,
            40.0,
            708.3964185322641,
            709.782712893384,
            710.0,
            710.475860073944,
            710.5,
            745.1332191019412,
            746.0,
            1024.0,
            1075.0,
            0x1p20,
            0x1p40,
            kCancelling};
  }
}

/// Edge values, a sweep of all exponents, the range that models use, and the floats around each
/// threshold and near multiples of pi / 2.
template <class T>
std::vector<T> make_arguments() {
  using Bits = detail::UnsignedBits<T>;
  std::vector<T> arguments = edge_values<T>();
  constexpr Bits kSweepCount = 65551;
  for (Bits i = 0; i < kSweepCount; ++i) {
    arguments.push_back(std::bit_cast<T>(Limits<Bits>::max() / kSweepCount * i));
  }
  std::mt19937_64 random(1);
  for (const T deviation : {1.0F, kSame<T, f32> ? 50.0F : 400.0F, 3e5F}) {
    std::normal_distribution<T> normal(0, deviation);
    for (int i = 0; i < 20000; ++i) arguments.push_back(normal(random));
  }
  for (const T point : thresholds<T>()) {
    for (int step = -64; step <= 64; ++step) {
      const auto x = std::bit_cast<T>(std::bit_cast<Bits>(point) + step);
      arguments.insert(arguments.end(), {x, -x});
    }
  }
  for (i64 quarters = 1; quarters >> 40 == 0; quarters += 1 + quarters / 1000) {
    arguments.push_back(static_cast<T>(quarters * std::numbers::pi_v<Exact> / 2));
  }
  arguments.resize((arguments.size() / kLanes<T> + 1) * kLanes<T>);
  return arguments;
}

/// The arguments of a function. One that is unary ignores `b`.
template <class T>
struct Arguments {
  Arguments() : a(make_arguments<T>()), b(a.size()) {
    std::mt19937_64 random(2);
    for (T& value : b) value = a[random() % a.size()];
    const Operands<T> pairs;
    a.insert(a.end(), pairs.a.begin(), pairs.a.end());
    b.insert(b.end(), pairs.b.begin(), pairs.b.end());
  }

  std::vector<T> a;
  std::vector<T> b;
};

template <class T>
using Step = void (*)(const T*, const T*, T*);

template <class Function, int N, class T>
void step(const T* a, const T* b, T* results) {
  write_lanes(results, Function{}(read_lanes<N>(a), read_lanes<N>(b)));
}

template <class T>
std::vector<T> run(Step<T> step, int width, const Arguments<T>& arguments) {
  std::vector<T> results(arguments.a.size());
  for (size_t i = 0; i < results.size(); i += width) {
    step(&arguments.a[i], &arguments.b[i], &results[i]);
  }
  return results;
}

struct Bound {
  f64 with_fma;
  f64 without_fma;
};

template <class T>
__attribute__((noinline)) void check_steps(Step<T> scalar, Step<T> pair, Step<T> widest,
                                           Exact (*reference)(Exact, Exact), Bound bound) {
  static const Arguments<T> arguments;
  const std::vector<T> scalars = run(scalar, 1, arguments);
  const std::vector<T> pairs = run(pair, 2, arguments);
  const std::vector<T> results = run(widest, kLanes<T>, arguments);
  for (size_t i = 0; i < results.size(); ++i) {
    const T a = arguments.a[i];
    const T b = arguments.b[i];
    const Exact exact = reference(a, b);
    ASSERT_LE(ulp_error(results[i], exact), target::kHasFma ? bound.with_fma : bound.without_fma)
        << "at " << a << ", " << b;
    ASSERT_TRUE(identical(results[i], scalars[i]) && identical(results[i], pairs[i]))
        << "at " << a << ", " << b;
    if (a == 0 || std::isinf(a)) {
      ASSERT_TRUE(identical(results[i], static_cast<T>(exact))) << "at " << a << ", " << b;
    }
  }
}

template <class T, class Function>
void check_accuracy(Function /*function*/, Exact (*reference)(Exact, Exact), Bound bound) {
  check_steps<T>(step<Function, 1>, step<Function, 2>, step<Function, kLanes<T>>, reference, bound);
}

Exact logistic(Exact x) { return 1 / (1 + std::exp(-x)); }

#define ACCURACY_TEST(T, name, exact, with_fma, without_fma)                                   \
  TEST(Accuracy, name##_##T) {                                                                 \
    check_accuracy<T>([](auto a, auto /*b*/) { return name(a); },                              \
                      [](Exact a, Exact /*b*/) { return exact(a); }, {with_fma, without_fma}); \
  }

// The bounds are those of docs/numerics.md.
ACCURACY_TEST(f32, exp, std::exp, 1.0, 1.3)
ACCURACY_TEST(f32, exp2, std::exp2, 1.0, 1.2)
ACCURACY_TEST(f32, expm1, std::expm1, 1.6, 1.8)
ACCURACY_TEST(f32, log, std::log, 1.3, 1.3)
ACCURACY_TEST(f32, log2, std::log2, 1.7, 2.7)
ACCURACY_TEST(f32, log10, std::log10, 1.8, 2.8)
ACCURACY_TEST(f32, log1p, std::log1p, 1.3, 1.3)
ACCURACY_TEST(f32, sinh, std::sinh, 2.3, 2.4)
ACCURACY_TEST(f32, cosh, std::cosh, 1.6, 1.6)
ACCURACY_TEST(f32, tanh, std::tanh, 2.5, 2.6)
ACCURACY_TEST(f32, sigmoid, logistic, 2.5, 2.5)
ACCURACY_TEST(f32, erf, std::erf, 2.5, 2.8)
ACCURACY_TEST(f32, sin, std::sin, 1.8, 1.7)
ACCURACY_TEST(f32, cos, std::cos, 1.9, 1.7)
ACCURACY_TEST(f32, tan, std::tan, 3.2, 3.6)
ACCURACY_TEST(f32, asin, std::asin, 2.4, 2.5)
ACCURACY_TEST(f32, acos, std::acos, 1.3, 1.3)
ACCURACY_TEST(f32, atan, std::atan, 2.1, 2.2)

TEST(Accuracy, atan2_f32) {
  check_accuracy<f32>([](auto a, auto b) { return atan2(a, b); },
                      [](Exact a, Exact b) { return std::atan2(a, b); }, {2.1, 2.2});
}

ACCURACY_TEST(f64, exp, std::exp, 1.0, 1.2)
ACCURACY_TEST(f64, exp2, std::exp2, 0.9, 1.1)
ACCURACY_TEST(f64, expm1, std::expm1, 2.1, 2.2)
ACCURACY_TEST(f64, log, std::log, 1.0, 1.0)
ACCURACY_TEST(f64, log2, std::log2, 1.2, 2.1)
ACCURACY_TEST(f64, log10, std::log10, 1.3, 2.1)
ACCURACY_TEST(f64, log1p, std::log1p, 1.0, 1.0)
ACCURACY_TEST(f64, sinh, std::sinh, 2.4, 2.4)
ACCURACY_TEST(f64, cosh, std::cosh, 1.6, 1.6)
ACCURACY_TEST(f64, tanh, std::tanh, 2.6, 2.6)
ACCURACY_TEST(f64, sigmoid, logistic, 2.5, 2.5)
ACCURACY_TEST(f64, erf, std::erf, 1.9, 2.1)
ACCURACY_TEST(f64, sin, std::sin, 1.6, 2.5)
ACCURACY_TEST(f64, cos, std::cos, 1.6, 2.5)

template <class T>
void check_whole_powers(int exact_powers_of_ten) {
  for (int n = Limits<T>::min_exponent - Limits<T>::digits; n < Limits<T>::max_exponent; ++n) {
    EXPECT_EQ(exp2(static_cast<T>(n)), std::ldexp(T{1}, n));
    EXPECT_EQ(log2(std::ldexp(T{1}, n)), n);
  }
  for (int n = 0; n <= exact_powers_of_ten; ++n) {
    EXPECT_EQ(log10(static_cast<T>(std::pow(10, n))), n);
  }
}

TEST(Math, WholePowersAreExact) {
  check_whole_powers<f32>(10);
  check_whole_powers<f64>(22);
}

/// An underflow would mean a slow subnormal on the way to the zero.
template <class T>
void check_masked_scores(T highest) {
  const auto sum = [](auto x, auto /*b*/) { return exp(x) + exp2(x) + sigmoid(x); };
  const volatile Step<T> opaque = step<decltype(sum), kLanes<T>>;
  for (const T score : {highest, T{-1e4}, T{-1e9}, Limits<T>::lowest(), -Limits<T>::infinity()}) {
    std::vector<T> lanes(kLanes<T>, score);
    std::feclearexcept(FE_UNDERFLOW);
    opaque(lanes.data(), lanes.data(), lanes.data());
    EXPECT_EQ(std::fetestexcept(FE_UNDERFLOW), 0) << score;
    EXPECT_TRUE(identical(lanes[0], T{0})) << score;
  }
}

TEST(Math, MaskedScoresGiveZeroWithoutUnderflow) {
  check_masked_scores<f32>(-151);
  check_masked_scores<f64>(-1076);
}

template <class T>
void check_libm() {
  EXPECT_LANES(T, erfc(a), std::erfc(a));
  EXPECT_LANES(T, asinh(a), std::asinh(a));
  EXPECT_LANES(T, acosh(a), std::acosh(a));
  EXPECT_LANES(T, atanh(a), std::atanh(a));
  EXPECT_LANES(T, pow(a, b), std::pow(a, b));
}

TEST(Math, LibmF32) { check_libm<f32>(); }

TEST(Math, LibmF64) {
  check_libm<f64>();
  EXPECT_LANES(f64, tan(a), std::tan(a));
  EXPECT_LANES(f64, asin(a), std::asin(a));
  EXPECT_LANES(f64, acos(a), std::acos(a));
  EXPECT_LANES(f64, atan(a), std::atan(a));
  EXPECT_LANES(f64, atan2(a, b), std::atan2(a, b));
}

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
