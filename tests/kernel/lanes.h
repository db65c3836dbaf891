/// Runs kernel functions over arrays, at each vector width, and compares the results bit for bit.
/// Only the thin loops here depend on the function, which keeps the tests quick to compile.
#pragma once

#include <gtest/gtest.h>

#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "nock/kernel/types.h"
#include "nock/kernel/vector.h"

namespace nock::kernel {

/// Calls `visit.operator()<N>()` for N = 1, 2, 4, ..., `Widest`.
template <int Widest, class Visit>
void for_each_width(Visit visit) {
  if constexpr (Widest > 1) for_each_width<Widest / 2>(visit);
  visit.template operator()<Widest>();
}

template <int N, class T>
Vec<T, N> read_lanes(const T* source) {
  Vec<T, N> v;
  std::memcpy(&v, source, sizeof v);
  return v;
}

template <class V>
void write_lanes(Element<V>* destination, V v) {
  std::memcpy(destination, &v, sizeof v);
}

/// Tells -0.0 from 0.0, and takes all NaNs as one value.
template <class T>
bool identical(T a, T b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

/// The values at which operations on `T` tend to go wrong.
template <class T>
std::vector<T> edge_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values = {0, 1, 2, 3, 7, 31, 32, 63, 64, 255, 256, Limits::max()};
  if constexpr (Floating<T>) {
    values.insert(values.end(), {0.1F, 0.5, 1.5, 2.5, std::nextafter(T{0.5}, T{0}), 0x1p23F - 0.5F,
                                 0x1p23F + 1, T(0x1p52 - 0.5), T(0x1p52 + 1), Limits::min(),
                                 Limits::denorm_min(), Limits::infinity(), Limits::quiet_NaN()});
  }
  for (size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  values.push_back(Limits::lowest());
  return values;
}

template <class T>
T random_value(std::mt19937_64& random) {
  const auto integer = static_cast<i64>(random());
  const int shift = static_cast<int>(random() % 64);
  if constexpr (Floating<T>) {
    return std::ldexp(static_cast<T>(integer), -20 - shift);
  } else {
    return static_cast<T>(integer >> shift);
  }
}

/// Every pair of edge values, then random pairs.
template <class T>
struct Operands {
  static constexpr int kCount = 4096;

  Operands() {
    const std::vector<T> edges = edge_values<T>();
    std::mt19937_64 random(1);
    for (size_t i = 0; i < kCount; ++i) {
      const bool edge = i < edges.size() * edges.size();
      a.push_back(edge ? edges[i % edges.size()] : random_value<T>(random));
      b.push_back(edge ? edges[i / edges.size()] : random_value<T>(random));
    }
  }

  std::vector<T> a;
  std::vector<T> b;
};

template <class T, class Result>
__attribute__((noinline)) void expect_step_matches(const char* name, int width,
                                                   void (*step)(const T*, const T*, Result*),
                                                   Result (*reference)(T, T)) {
  static const Operands<T> operands;
  std::vector<Result> results(operands.kCount);
  for (int i = 0; i < operands.kCount; i += width)
    step(&operands.a[i], &operands.b[i], &results[i]);
  for (int i = 0; i < operands.kCount; ++i) {
    const Result expected = reference(operands.a[i], operands.b[i]);
    ASSERT_TRUE(identical(results[i], expected))
        << name << " at width " << width << " of " << operands.a[i] << " and " << operands.b[i]
        << " is " << results[i] << ", not " << expected;
  }
}

/// Checks a generic function of two `T`s against a scalar reference. The widths are those with
/// code of their own: a scalar, a vector that fills no register, and the widest.
template <class T, class Function, class Reference>
void expect_matches(const char* name, Function /*function*/, Reference /*reference*/) {
  using Result = decltype(Function{}(T{}, T{}));
  const auto reference = [](T a, T b) { return static_cast<Result>(Reference{}(a, b)); };
  const auto check = [&]<int N>() {
    const auto step = [](const T* a, const T* b, Result* result) {
      write_lanes(result, Function{}(read_lanes<N>(a), read_lanes<N>(b)));
    };
    expect_step_matches<T, Result>(name, N, step, reference);
  };
  check.template operator()<1>();
  check.template operator()<2>();
  check.template operator()<kLanes<T>>();
}

/// Both expressions are in terms of `a` and `b`, and the reference sees only scalars.
#define EXPECT_LANES(T, expression, reference)                                 \
  expect_matches<T>(                                                           \
      #expression, [](auto a, [[maybe_unused]] auto b) { return expression; }, \
      [](T a, [[maybe_unused]] T b) { return reference; })

}  // namespace nock::kernel
