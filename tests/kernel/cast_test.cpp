#include "nock/kernel/cast.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <type_traits>
#include <vector>

#include "kernel/half_precision.h"
#include "kernel/lanes.h"

namespace nock::kernel {
namespace {

/// Holds every value of every storage type exactly. True is 1.
using Exact = long double;

template <class To, class From>
Exact expected_cast(Exact value) {
  if constexpr (kSame<To, boolean>) {
    return value != 0 ? 1 : 0;
  } else if constexpr (std::is_class_v<To>) {
    return HalfFormat<To>::nearest(kSame<From, f64> ? static_cast<f64>(value)
                                                    : static_cast<f32>(value));
  } else if constexpr (std::is_integral_v<To>) {
    return static_cast<To>(static_cast<i64>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class S>
Compute<S> computed(Exact value) {
  return static_cast<Compute<S>>(kSame<S, boolean> ? -value : value);
}

template <class S>
const std::vector<Exact>& samples() {
  static const std::vector<Exact> values = [] {
    std::vector<Exact> result;
    for (const Compute<S> value : Operands<Compute<S>>().a) {
      result.push_back(expected_cast<S, S>(value));
    }
    return result;
  }();
  return values;
}

struct Conversion {
  int width;
  Exact limit;  ///< Unless 0, inputs of this size or more have no defined result.
  void (*step)(const Exact*, Exact*);
  Exact (*expected)(Exact);
};

void check(const Conversion& conversion, std::vector<Exact> inputs) {
  for (Exact& input : inputs) {
    if (conversion.limit != 0 && !(std::abs(input) < conversion.limit)) input = 0;
  }
  std::vector<Exact> results(inputs.size());
  for (size_t i = 0; i < inputs.size(); i += conversion.width)
    conversion.step(&inputs[i], &results[i]);
  for (size_t i = 0; i < inputs.size(); ++i) {
    ASSERT_TRUE(identical(results[i], conversion.expected(inputs[i])))
        << inputs[i] << " became " << results[i] << " at width " << conversion.width;
  }
}

template <class To, class From, int N>
void step(const Exact* inputs, Exact* results) {
  Compute<From> from[N];
  Compute<To> to[N];
  for (int i = 0; i < N; ++i) from[i] = computed<From>(inputs[i]);
  write_lanes(to, cast<To, From>(read_lanes<N>(from)));
  for (int i = 0; i < N; ++i) results[i] = kSame<To, boolean> ? -to[i] : to[i];
}

template <class To, class From>
void check_pair(const std::vector<Exact>& inputs) {
  constexpr int kWidest = std::min(kLanes<Compute<To>>, kLanes<Compute<From>>);
  constexpr Exact kRange = kSame<To, i64> ? 0x1p63 : 0x1p31;
  constexpr Exact kLimit = std::is_integral_v<To> && Floating<Compute<From>> ? kRange : 0;
  check({1, kLimit, step<To, From, 1>, expected_cast<To, From>}, inputs);
  check({kWidest, kLimit, step<To, From, kWidest>, expected_cast<To, From>}, inputs);
}

template <class From>
void check_from() {
  []<class... To>(To...) { (check_pair<To, From>(samples<From>()), ...); }(
      boolean{}, u8{}, i8{}, i16{}, i32{}, i64{}, bf16{}, f16{}, f32{}, f64{});
}

TEST(Cast, FromBoolean) { check_from<boolean>(); }
TEST(Cast, FromU8) { check_from<u8>(); }
TEST(Cast, FromI8) { check_from<i8>(); }
TEST(Cast, FromI16) { check_from<i16>(); }
TEST(Cast, FromI32) { check_from<i32>(); }
TEST(Cast, FromI64) { check_from<i64>(); }
TEST(Cast, FromBf16) { check_from<bf16>(); }
TEST(Cast, FromF16) { check_from<f16>(); }
TEST(Cast, FromF32) { check_from<f32>(); }
TEST(Cast, FromF64) { check_from<f64>(); }

/// These are so close to a tie that going through the nearest f32 would land on it.
template <class To>
void check_near_ties() {
  std::vector<Exact> inputs;
  for (int bits = 0; bits < 0x10000; ++bits) {
    const f64 tie = (HalfFormat<To>::value(bits) + HalfFormat<To>::value(bits + 1)) / 2;
    inputs.insert(inputs.end(), {std::nextafter(tie, 0.0), std::nextafter(tie, 2 * tie)});
  }
  check_pair<To, f64>(inputs);
}

TEST(Cast, F64ToBf16RoundsOnce) { check_near_ties<bf16>(); }
TEST(Cast, F64ToF16RoundsOnce) { check_near_ties<f16>(); }

}  // namespace
}  // namespace nock::kernel
