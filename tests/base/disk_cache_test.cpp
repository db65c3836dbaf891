#include "base/disk_cache.h"

#include <gmock/gmock.h>

#include <array>
#include <atomic>
#include <csignal>
#include <list>
#include <random>
#include <thread>

#include "base/hash.h"
#include "child_process.h"
#include "temporary_cache.h"
#include "throws_error.h"

namespace nock {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using testing::UnorderedElementsAreArray;

std::string key(std::size_t number) { return Hash().add(std::to_string(number)).finish(); }

DiskCache::Entry store(const std::string& key, std::string_view contents) {
  const DiskCache cache;
  return DiskCache::Builder(cache, key).publish(key, contents);
}

std::optional<std::string> fetch(const std::string& key) {
  const auto entry = DiskCache().find(key);
  return entry ? std::optional(entry->contents) : std::nullopt;
}

void open_cache() { const DiskCache cache; }

class DiskCacheTest : public testing::Test {
 protected:
  TemporaryCache temporary_;
};

TEST_F(DiskCacheTest, StoresAndReplacesEntriesAndLeavesNothingElse) {
  EXPECT_EQ(fetch(key(0)), std::nullopt);
  for (const std::string& contents : {std::string("a\0b", 3), std::string()}) {
    store(key(0), contents);
    EXPECT_EQ(fetch(key(0)), contents);
  }
  EXPECT_THAT(temporary_.names(), ElementsAre(key(0)));
}

TEST_F(DiskCacheTest, ChoosesItsFolderAtEachUse) {
  const fs::path& scratch = temporary_.scratch();
  const ScopedVariable home("HOME", scratch / "home");
  const ScopedVariable base("XDG_CACHE_HOME", scratch / "base");
  EXPECT_EQ(DiskCache().folder(), temporary_.folder());
  const ScopedVariable no_folder("NOCK_CACHE_DIR", "");
  EXPECT_EQ(DiskCache().folder(), scratch / "base/nock");
  const ScopedVariable no_base("XDG_CACHE_HOME", std::nullopt);
  EXPECT_EQ(DiskCache().folder(), scratch / "home/.cache/nock");
  const ScopedVariable no_home("HOME", std::nullopt);
  EXPECT_THAT(open_cache, throws_error(ErrorKind::kValue, "NOCK_CACHE_DIR"));
}

TEST_F(DiskCacheTest, IsPrivate) {
  const ScopedVariable folder("NOCK_CACHE_DIR", temporary_.scratch() / "new/nested/");
  const fs::path entry = store(key(0), "a").path;
  EXPECT_EQ(fs::status(entry.parent_path()).permissions(), fs::perms::owner_all);
  EXPECT_EQ(fs::status(entry).permissions(), fs::perms::owner_read | fs::perms::owner_write);
}

TEST_F(DiskCacheTest, RefusesAFolderThatOthersCanWrite) {
  open_cache();
  for (const fs::perms write : {fs::perms::group_write, fs::perms::others_write}) {
    fs::permissions(temporary_.folder(), fs::perms::owner_all | write);
    EXPECT_THAT(open_cache, throws_error(ErrorKind::kRuntime, "other users", temporary_.folder()));
  }
}

TEST_F(DiskCacheTest, RefusesAFolderOfAnotherUser) {
  open_cache();
  if (chown(temporary_.folder().c_str(), geteuid() + 1, getegid()) != 0) {
    GTEST_SKIP() << "only root can give a folder away";
  }
  EXPECT_THAT(open_cache, throws_error(ErrorKind::kRuntime, "another user owns"));
}

TEST_F(DiskCacheTest, RefusesBadSettingsAndKeys) {
  EXPECT_THAT([] { fetch("../name"); }, throws_error(ErrorKind::kValue, "../name"));
  for (const char* size : {"-1", "2GB", "1.5", "99999999999999999999"}) {
    const ScopedVariable limit("NOCK_CACHE_MAX_MB", size);
    EXPECT_THAT(open_cache, throws_error(ErrorKind::kValue, "NOCK_CACHE_MAX_MB", size));
  }
  write_file(temporary_.scratch() / "file", "");
  for (const char* name : {"file", "file/below"}) {
    const ScopedVariable folder("NOCK_CACHE_DIR", temporary_.scratch() / name);
    EXPECT_THAT(open_cache, throws_error(ErrorKind::kRuntime, name, "NOCK_CACHE_DIR"));
  }
}

TEST_F(DiskCacheTest, NoticesEveryTruncationAndEveryChangedByte) {
  const fs::path path = store(key(0), "some contents").path;
  const std::string sound = read_file(path).value_or("");
  for (std::size_t at = 0; at < sound.size(); ++at) {
    write_file(path, sound.substr(0, at));
    ASSERT_EQ(fetch(key(0)), std::nullopt) << "cut at " << at;
    std::string changed = sound;
    changed[at] ^= 1;
    write_file(path, changed);
    ASSERT_EQ(fetch(key(0)), std::nullopt) << "changed at " << at;
  }
  write_file(temporary_.folder() / key(1), sound);
  EXPECT_EQ(fetch(key(1)), std::nullopt);
}

TEST_F(DiskCacheTest, AKilledBuilderBlocksNobodyAndIsSweptUp) {
  for (const std::size_t killed : {0, 1}) {
    const pid_t child = start_child([&] {
      const DiskCache cache;
      const DiskCache::Builder builder(cache, key(killed));
      write_file(builder.folder() / "half", "done");
      return raise(SIGKILL);
    });
    ASSERT_EQ(wait_for_child(child), -SIGKILL);
  }
  ASSERT_EQ(temporary_.names().size(), 4);
  store(key(0), "a");
  EXPECT_THAT(temporary_.names(), ElementsAre(key(0)));
}

TEST_F(DiskCacheTest, AForkedChildDoesNotKeepAFinishedLock) {
  const fs::path path = temporary_.scratch() / "lock";
  std::optional<FileLock> lock = FileLock::exclusive(path);
  const pid_t child = start_child(pause);
  EXPECT_FALSE(FileLock::try_exclusive(path));
  lock.reset();
  EXPECT_TRUE(FileLock::try_exclusive(path));
  kill(child, SIGKILL);
  wait_for_child(child);
}

TEST_F(DiskCacheTest, PruningSparesLiveBuildsHeldEntriesAndForeignFiles) {
  const ScopedVariable limit("NOCK_CACHE_MAX_MB", "0");
  const DiskCache cache;
  write_file(cache.folder() / "notes.lock", "mine");
  {
    const DiskCache::Builder builder(cache, key(0));
    const DiskCache::Entry held = store(key(1), "a");
    store(key(2), "b");
    EXPECT_TRUE(fs::exists(builder.folder()));
    EXPECT_TRUE(fs::exists(held.path));
  }
  EXPECT_THAT(temporary_.names(), UnorderedElementsAre("notes.lock"));
}

TEST_F(DiskCacheTest, KeepsTheMostRecentlyUsedEntriesThatFit) {
  const ScopedVariable limit("NOCK_CACHE_MAX_MB", "1");
  const std::string contents(200'000, 'x');
  constexpr std::size_t kEntriesThatFit = 5;
  std::mt19937 random(2);
  std::list<std::string> recent;
  for (int step = 0; step < 100; ++step) {
    const std::string used = key(random() % 9);
    if (!fetch(used)) store(used, contents);
    recent.remove(used);
    recent.push_front(used);
    if (recent.size() > kEntriesThatFit) recent.pop_back();
    ASSERT_THAT(temporary_.names(), UnorderedElementsAreArray(recent)) << "step " << step;
  }
}

TEST_F(DiskCacheTest, BuildersExcludeEachOtherAndHeldEntriesSurviveRacingPrunes) {
  const ScopedVariable limit("NOCK_CACHE_MAX_MB", "0");
  const DiskCache cache;
  std::array<std::atomic<int>, 3> builders{};
  const auto churn = [&](unsigned seed) {
    std::mt19937 random(seed);
    for (int step = 0; step < 200; ++step) {
      const std::size_t number = random() % builders.size();
      std::optional<DiskCache::Entry> entry = cache.find(key(number));
      if (!entry) {
        const DiskCache::Builder builder(cache, key(number));
        EXPECT_EQ(++builders[number], 1);
        entry = cache.find(key(number));
        if (!entry) entry = builder.publish(key(number), "contents");
        --builders[number];
      }
      std::this_thread::yield();
      EXPECT_THAT(read_file(entry->path), testing::Optional(testing::StartsWith("contents")));
    }
  };
  std::vector<std::jthread> threads(8);
  for (unsigned seed = 0; seed < threads.size(); ++seed) threads[seed] = std::jthread(churn, seed);
  threads.clear();
  {
    const DiskCache::Builder last(cache, key(0));
  }
  EXPECT_THAT(temporary_.names(), IsEmpty());
}

}  // namespace
}  // namespace nock
