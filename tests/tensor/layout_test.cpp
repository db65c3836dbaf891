#include "tensor/layout.h"

#include <gtest/gtest.h>

namespace nock {
namespace {

TEST(Layout, SpansFromTheFirstElementToTheLast) {
  EXPECT_EQ(span_bytes({kF32, 2, {3, 2}, {10, 2}}), 23 * 4);
  EXPECT_EQ(span_bytes({kF64, 2, {3, 2}, {0, 0}}), 8);
  EXPECT_EQ(span_bytes({kF32, 2, {3, 0}, {10, 2}}), 0);
}

TEST(Layout, OnlyStridesThatAreSteppedMatter) {
  EXPECT_TRUE(same_addressing({kF32, 2, {1, 4}, {4, 1}}, {kF32, 2, {1, 4}, {99, 1}}));
  EXPECT_TRUE(same_addressing({kF32, 2, {0, 4}, {4, 1}}, {kF32, 2, {0, 4}, {1, 7}}));
  EXPECT_FALSE(same_addressing({kF32, 2, {2, 4}, {4, 1}}, {kF32, 2, {2, 4}, {1, 2}}));
  EXPECT_FALSE(same_addressing({kF32, 1, {4}, {1}}, {kI32, 1, {4}, {1}}));
}

}  // namespace
}  // namespace nock
