#include "op/plan_cache.h"

#include <gtest/gtest.h>

#include <random>
#include <thread>

namespace nock::op {
namespace {

using Cache = PlanCache<std::int64_t>;
using Key = std::vector<std::int64_t>;

auto plan(std::int64_t value) { return std::make_shared<const std::int64_t>(value); }

TEST(PlanCache, FindsAPlanOnlyByItsWholeKey) {
  Cache cache(8);
  Cache::Reader reader(cache);
  Key key(500, 1);
  reader.insert(key, plan(7));
  EXPECT_EQ(*reader.find(Key(500, 1)), 7);
  EXPECT_EQ(reader.find(Key(499, 1)), nullptr);
  // These two changes cancel in the reader's hash.
  key[498] += 1;
  key[499] -= 3;
  EXPECT_EQ(reader.find(key), nullptr);
}

TEST(PlanCache, EveryReaderSeesAReplacementAndAClear) {
  Cache cache(8);
  Cache::Reader first(cache);
  Cache::Reader second(cache);
  first.insert(Key{1}, plan(1));
  EXPECT_EQ(*second.find(Key{1}), 1);
  first.insert(Key{1}, plan(2));
  EXPECT_EQ(*second.find(Key{1}), 2);
  cache.clear();
  EXPECT_EQ(second.find(Key{1}), nullptr);
}

TEST(PlanCache, IsBoundedAndKeepsAHotPlan) {
  Cache cache(4);
  Cache::Reader reader(cache);
  reader.insert(Key{-1}, plan(-1));
  for (std::int64_t cold = 0; cold < 100; ++cold) {
    ASSERT_NE(reader.find(Key{-1}), nullptr);
    reader.insert(Key{cold}, plan(cold));
    ASSERT_LE(cache.size(), 4);
  }
}

TEST(PlanCache, ThreadsGetTheRightPlanWhileOthersEvict) {
  Cache cache(16);
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (unsigned seed = 0; seed < 4; ++seed) {
    threads.emplace_back([&cache, seed] {
      Cache::Reader reader(cache);
      std::mt19937 random(seed);
      for (int call = 0; call < 10'000; ++call) {
        const Key key{static_cast<std::int64_t>(random() % 24)};
        const std::int64_t* found = reader.find(key);
        ASSERT_EQ(*(found != nullptr ? found : reader.insert(key, plan(key[0]))), key[0]);
      }
    });
  }
}

}  // namespace
}  // namespace nock::op
