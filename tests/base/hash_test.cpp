#include "base/hash.h"

#include <gtest/gtest.h>

#include <map>
#include <random>
#include <vector>

namespace nock {
namespace {

TEST(Hash, IsSha256OfLengthsAndFields) {
  EXPECT_EQ(Hash().finish(), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
  // printf '\3\0\0\0\0\0\0\0abc' | sha256sum
  EXPECT_EQ(Hash().add("abc").finish(),
            "ce91dc5eec0139adf091900d225971d6ad246a845bad791b5693a9d0d55dd391");
}

TEST(Hash, DigestsAreEqualExactlyWhenListsAre) {
  using Lists = std::vector<std::vector<std::string>>;
  std::mt19937 random(1);
  std::map<std::string, Lists> lists_of;
  std::map<Lists, std::string> digest_of;
  for (int trial = 0; trial < 2000; ++trial) {
    Lists lists(random() % 3);
    Hash hash;
    for (auto& list : lists) {
      list.resize(random() % 3);
      for (auto& field : list) field.assign(random() % 3, random() % 2 == 0 ? '\0' : '1');
      hash.add_list(list);
    }
    const std::string digest = hash.finish();
    ASSERT_EQ(lists_of.emplace(digest, lists).first->second, lists);
    ASSERT_EQ(digest_of.emplace(lists, digest).first->second, digest);
  }
}

}  // namespace
}  // namespace nock
