#include "jit/toolchain.h"

#include <dlfcn.h>
#include <gmock/gmock.h>

#include <array>
#include <atomic>
#include <csignal>
#include <thread>

#include "child_process.h"
#include "temporary_cache.h"
#include "throws_error.h"

namespace nock::jit {
namespace {

namespace fs = std::filesystem;
using testing::IsEmpty;
using testing::SizeIs;

Source returning(const std::string& expression, const std::string& preamble = "") {
  Source source;
  source.text = concat(preamble, "\nextern \"C\" int answer() { return ", expression, "; }\n");
  return source;
}

int answer(const Built& built) {
  return reinterpret_cast<int (*)()>(built.library->symbol("answer"))();
}

void build_anything() { build(returning("1")); }

class Toolchain : public testing::Test {
 protected:
  fs::path scratch(const std::string& name) const { return temporary_.scratch() / name; }

  fs::path script(const std::string& name, const std::string& body) const {
    write_file(scratch(name), "#!/bin/sh\n" + body + '\n');
    fs::permissions(scratch(name), fs::perms::owner_all);
    return scratch(name);
  }

  /// A source that returns `value`, which it takes from value.h in `folder`.
  static Source including(const fs::path& folder) {
    Source source = returning("value", "#include <value.h>");
    source.compile_flags = {"-I", folder};
    return source;
  }

  TemporaryCache temporary_;
};

TEST_F(Toolchain, CompilesOnceAndAnnouncesOnlyThat) {
  Source source = returning("DLPACK_MAJOR_VERSION", "#include <dlpack/dlpack.h>");
  source.progress_message = "building";
  testing::internal::CaptureStderr();
  const Built cold = build(source);
  const Built warm = build(source);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "building\n");
  EXPECT_TRUE(cold.compiled);
  EXPECT_FALSE(warm.compiled);
  EXPECT_EQ(answer(warm), 1);
  EXPECT_THAT([&] { warm.library->symbol("absent"); }, throws_error(ErrorKind::kRuntime, "absent"));
}

TEST_F(Toolchain, EveryPartOfTheSourceIsInTheKey) {
  std::vector<Source> sources(6, returning("1"));
  sources[1] = returning("2");
  sources[2].compile_flags = {"-O1"};
  sources[3].link_flags = {"-O1"};
  sources[4].dependency_versions = "2";
  sources[5].compile_flags = {"-mtune=native"};
  for (const Source& source : sources) EXPECT_TRUE(build(source).compiled);
  for (const Source& source : sources) EXPECT_FALSE(build(source).compiled);
}

TEST_F(Toolchain, SeesAnEditedHeaderWhileTheOldCodeIsLoaded) {
  const Source source = including(temporary_.scratch());
  write_file(scratch("value.h"), "#include \"inner.h\"");
  write_file(scratch("inner.h"), "inline int value = 1;");
  const Built before = build(source);
  const auto written = fs::last_write_time(scratch("inner.h"));

  write_file(scratch("inner.h"), "inline int value = 2;");
  fs::last_write_time(scratch("inner.h"), written - std::chrono::hours(1));
  EXPECT_EQ(answer(build(source)), 2);
  EXPECT_EQ(answer(before), 1);

  write_file(scratch("inner.h"), "inline int value = 1;");
  EXPECT_FALSE(build(source).compiled);

  fs::remove(scratch("inner.h"));
  EXPECT_THAT([&] { build(source); }, throws_error(ErrorKind::kCompile, "inner.h"));
  write_file(scratch("value.h"), "inline int value = 3;");
  EXPECT_EQ(answer(build(source)), 3);
}

TEST_F(Toolchain, SeesAHeaderEditedDuringTheCompile) {
  write_file(scratch("value.h"), "int value = 1;");
  const std::string edit = concat("echo 'int value = 2;' > ", scratch("value.h"));
  const ScopedVariable compiler("CXX", script("editing", "c++ \"$@\" && " + edit));
  EXPECT_EQ(answer(build(including(temporary_.scratch()))), 2);
}

TEST_F(Toolchain, UnloadsCodeThatIsNoLongerUsed) {
  const fs::path path = build(returning("++count", "inline int count;")).library->path();
  EXPECT_EQ(dlopen(path.c_str(), RTLD_NOW | RTLD_NOLOAD), nullptr);
}

TEST_F(Toolchain, WorksInAwkwardPaths) {
  const std::string name = "a b'c\"d é#$x,:%";
  fs::create_directory(scratch(name));
  const ScopedVariable cache("NOCK_CACHE_DIR", scratch(name) / "cache");
  const ScopedVariable compiler("CXX", script(name + "/my c++", "exec c++ \"$@\""));
  for (const int value : {1, 2}) {
    write_file(scratch(name) / "value.h", concat("int value = ", value, ';'));
    EXPECT_EQ(answer(build(including(scratch(name)))), value);
    EXPECT_FALSE(build(including(scratch(name))).compiled);
  }
}

TEST_F(Toolchain, KnowsACompilerByItsContentsWithoutRunningIt) {
  const std::string body = concat("echo >> ", scratch("runs"), "; exec c++ \"$@\"");
  const fs::path program = script("compiler", body);
  fs::create_symlink(program, scratch("link"));
  const ScopedVariable first("CXX", program);
  build_anything();
  fs::remove(scratch("runs"));
  for (const fs::path& path : {program, scratch("link")}) {
    const ScopedVariable compiler("CXX", path);
    fs::last_write_time(program, fs::last_write_time(program) + std::chrono::hours(1));
    build_anything();
  }
  EXPECT_FALSE(fs::exists(scratch("runs")));
  const ScopedVariable compiler("CXX", script("compiler", body + " # upgraded"));
  EXPECT_TRUE(build(returning("1")).compiled);
}

TEST_F(Toolchain, SplitsACompilerThatIsNoFileIntoWords) {
  for (const int value : {1, 2}) {
    const ScopedVariable compiler("CXX", concat("env c++  -DVALUE=", value));
    EXPECT_EQ(answer(build(returning("VALUE"))), value);
  }
}

TEST_F(Toolchain, NamesAMissingCompilerAndTheFix) {
  for (const std::string& name : {std::string("no-such-c++"), std::string(" "),
                                  scratch("absent").string(), temporary_.scratch().string()}) {
    const ScopedVariable compiler("CXX", name);
    EXPECT_THAT(build_anything, throws_error(ErrorKind::kCompile, name, "set CXX"));
  }
  const ScopedVariable compiler("CXX", "true");
  EXPECT_THAT(build_anything, throws_error(ErrorKind::kCompile, "wrote no library"));
}

TEST_F(Toolchain, GivesDiagnosticsAndCachesNoFailure) {
  EXPECT_THAT([] { build(returning("misspelt")); },
              throws_error(ErrorKind::kCompile, "source.cpp:2", "misspelt"));
  EXPECT_THAT(temporary_.names(), IsEmpty());
}

TEST_F(Toolchain, AnInterruptedCompilerLeavesNothing) {
  const ScopedVariable elsewhere("TMPDIR", temporary_.scratch());
  const ScopedVariable compiler("CXX", script("stopped", "touch \"$TMPDIR/half\"; kill -TERM $$"));
  EXPECT_THAT(build_anything, throws_error(ErrorKind::kCompile, "signal 15"));
  EXPECT_THAT(temporary_.names(), IsEmpty());
  EXPECT_FALSE(fs::exists(scratch("half")));
}

TEST_F(Toolchain, TheCompilerOfAKilledBuilderHoldsNoLock) {
  // The first run kills the builder that started it, and lives until the test removes its files.
  const fs::path mark = scratch("mark");
  const ScopedVariable compiler(
      "CXX",
      script("orphan", concat("[ -e ", mark, " ] && exec c++ \"$@\"\ntouch ", mark,
                              "; kill -KILL $PPID\nwhile [ -e ", mark, " ]; do sleep 0.1; done")));
  ASSERT_EQ(wait_for_child(start_child([] { return answer(build(returning("1"))); })), -SIGKILL);
  EXPECT_EQ(answer(build(returning("1"))), 1);
  EXPECT_THAT(temporary_.names(), SizeIs(2));
}

TEST_F(Toolchain, RebuildsDamagedOrMissingEntries) {
  build_anything();
  for (const std::string& name : temporary_.names()) {
    const fs::path entry = temporary_.folder() / name;
    fs::resize_file(entry, fs::file_size(entry) / 2);
    EXPECT_TRUE(build(returning("1")).compiled);
    fs::remove(entry);
    EXPECT_EQ(answer(build(returning("1"))), 1);
  }
}

TEST_F(Toolchain, LoadsALibraryLargerThanTheCache) {
  const ScopedVariable limit("NOCK_CACHE_MAX_MB", "0");
  EXPECT_EQ(answer(build(returning("1"))), 1);
  EXPECT_THAT(temporary_.names(), IsEmpty());
}

TEST_F(Toolchain, RacingProcessesAndThreadsCompileOnce) {
  const auto compiles_of_two_threads = [] {
    std::atomic<int> compiles = 0;
    const auto load = [&] {
      const Built built = build(returning("7"));
      compiles += answer(built) == 7 ? static_cast<int>(built.compiled) : 10;
    };
    std::thread other(load);
    load();
    other.join();
    return compiles.load();
  };
  std::array<pid_t, 8> children{};
  for (pid_t& child : children) child = start_child(compiles_of_two_threads);
  std::vector<int> compiles(children.size());
  std::ranges::transform(children, compiles.begin(), wait_for_child);
  EXPECT_THAT(compiles, testing::UnorderedElementsAre(1, 0, 0, 0, 0, 0, 0, 0));
  EXPECT_THAT(temporary_.names(), SizeIs(2));
}

}  // namespace
}  // namespace nock::jit
