#include "base/log.h"

#include <gtest/gtest.h>

#include <iostream>

#include "base/error.h"
#include "temporary_cache.h"

namespace nock {
namespace {

/// The level is read once, so each case needs a process of its own.
void expect_output(const std::optional<std::string>& setting, const char* pattern) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const ScopedVariable variable("NOCK_LOG", setting);
  const auto log_every_level = [] {
    try {
      log(LogLevel::kError, "a", 1);
      log(LogLevel::kWarning, "b");
      log(LogLevel::kInfo, "c");
      log(LogLevel::kDebug, "d");
    } catch (const Error& error) {
      std::cerr << error.what();
    }
    std::_Exit(0);
  };
  EXPECT_EXIT(log_every_level(), testing::ExitedWithCode(0), pattern);
}

TEST(Log, ShowsWarningsByDefault) {
  expect_output(std::nullopt, "^nock error: a1\nnock warning: b\n$");
}

TEST(Log, CanShowErrorsAlone) { expect_output("error", "^nock error: a1\n$"); }

TEST(Log, CanShowEverything) { expect_output("debug", "nock info: c\nnock debug: d\n$"); }

TEST(Log, RefusesAnUnknownLevel) {
  expect_output("loud", "^NOCK_LOG is 'loud'.*error, warning, info, debug$");
}

}  // namespace
}  // namespace nock
