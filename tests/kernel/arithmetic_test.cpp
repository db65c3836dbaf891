#include "nock/kernel/arithmetic.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "kernel/lanes.h"

namespace nock::kernel {
namespace {

static_assert(kSame<Vec<f32, 1>, f32> && kSame<Mask<1>, i32> && kSame<i64, std::int64_t>);
static_assert(kSame<Element<Vec<f64, 2>>, f64> && kWidth<Vec<f64, 2>> == 2 && kWidth<f64> == 1);
static_assert(kSame<Compute<bf16>, f32> && kSame<Compute<boolean>, i32> && kSame<Compute<u8>, i32>);

template <class T>
T python_remainder(T a, T b) {
  const T rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class T>
T python_floor_divide(T a, T b) {
  if (b == 0) return a / b;
  const T rest = std::fmod(a, b);
  T quotient = (a - rest) / b;
  if (rest != 0 && (rest < 0) != (b < 0)) quotient -= 1;
  if (quotient == 0) return std::copysign(T{0}, a / b);
  return std::floor(quotient) + (quotient - std::floor(quotient) > 0.5 ? 1 : 0);
}

/// Wide enough that no quotient of two i64 overflows.
__int128 wide(i64 value) { return value; }

__int128 floored_quotient(i64 a, i64 b) {
  return wide(a) / b - (wide(a) % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

template <class T>
void check_any_type() {
  EXPECT_LANES(T, sub(mul(add(a, b), neg(a)), b), (a + b) * -a - b);
  EXPECT_LANES(T, abs(a), std::signbit(a) ? -a : a);
  EXPECT_LANES(T, sign(a), (a > 0) - (a < 0));
  EXPECT_LANES(T, copysign(a, b), std::signbit(a) == std::signbit(b) ? a : -a);
  EXPECT_LANES(T, maximum(a, b), std::isnan(b) ? b : std::max(a, b));
  EXPECT_LANES(T, minimum(a, b), std::isnan(b) ? b : std::min(a, b));
  EXPECT_LANES(T, equal(a, b), a == b ? -1 : 0);
  EXPECT_LANES(T, not_equal(a, b), a != b ? -1 : 0);
  EXPECT_LANES(T, less_equal(a, b), a <= b ? -1 : 0);
  EXPECT_LANES(T, select(less(a, b), a, neg(b)), a < b ? a : -b);
}

template <class T>
void check_floating() {
  check_any_type<T>();
  EXPECT_LANES(T, div(a, b), a / b);
  EXPECT_LANES(T, kernel::fma(a, b, a), target::kHasFma ? std::fma(a, b, a) : a * b + a);
  EXPECT_LANES(T, floor(a), std::floor(a));
  EXPECT_LANES(T, ceil(a), std::ceil(a));
  EXPECT_LANES(T, trunc(a), std::trunc(a));
  EXPECT_LANES(T, round(a), std::nearbyint(a));
  EXPECT_LANES(T, sqrt(a), std::sqrt(a));
  EXPECT_LANES(T, rsqrt(a), 1 / std::sqrt(a));
  EXPECT_LANES(T, fmod(a, b), std::fmod(a, b));
  EXPECT_LANES(T, remainder(a, b), python_remainder(a, b));
  EXPECT_LANES(T, trunc_divide(a, b), std::trunc(a / b));
  EXPECT_LANES(T, floor_divide(a, b), python_floor_divide(a, b));
}

template <class T>
void check_integral() {
  static constexpr T kBits = 8 * sizeof(T);
  check_any_type<T>();
  EXPECT_LANES(T, floor(ceil(trunc(round(a)))), a);
  EXPECT_LANES(T, trunc_divide(a, b), b == 0 ? 0 : wide(a) / b);
  EXPECT_LANES(T, floor_divide(a, b), b == 0 ? 0 : floored_quotient(a, b));
  EXPECT_LANES(T, fmod(a, b), b == 0 ? 0 : wide(a) % b);
  EXPECT_LANES(T, remainder(a, b), b == 0 ? 0 : a - floored_quotient(a, b) * b);
  EXPECT_LANES(T, bit_xor(bit_or(a, b), bit_and(a, bit_not(b))), (a | b) ^ (a & ~b));
  EXPECT_LANES(T, shift_left(a, b), b < 0 || b >= kBits ? 0 : a << b);
  EXPECT_LANES(T, shift_right(a, b), a >> (b < 0 || b >= kBits ? kBits - 1 : b));
}

TEST(Arithmetic, F32) { check_floating<f32>(); }
TEST(Arithmetic, F64) { check_floating<f64>(); }
TEST(Arithmetic, I32) { check_integral<i32>(); }
TEST(Arithmetic, I64) { check_integral<i64>(); }

TEST(Arithmetic, FloorDivideIsNotTheFlooredQuotient) { EXPECT_EQ(floor_divide(1.0, 0.1), 9.0); }

TEST(Vector, SplatKeepsNegativeZero) {
  for_each_width<kLanes<f32>>(
      []<int N>() { EXPECT_TRUE(identical(detail::lane(splat<N>(-0.0F), N - 1), -0.0F)) << N; });
}

TEST(Vector, AnySeesEveryLane) {
  for_each_width<kLanes<i32>>([]<int N>() {
    for (int i = -1; i <= N; ++i) {
      EXPECT_EQ(any(equal(iota<i32, N>(), splat<N>(i))), i >= 0 && i < N) << i << " of " << N;
    }
  });
}

TEST(Vector, ActiveMarksAPrefix) {
  constexpr int kCount = kLanes<i32>;
  for (int i = 0; i < kCount; ++i) {
    EXPECT_EQ(active<kCount>(Full{})[i], -1);
    EXPECT_EQ(active<kCount>(Tail{3})[i], i < 3 ? -1 : 0);
  }
}

}  // namespace
}  // namespace nock::kernel
