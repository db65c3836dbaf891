#include "base/log.h"

#include <algorithm>
#include <array>
#include <cstdio>

#include "base/environment.h"
#include "base/error.h"

namespace nock {
namespace {

constexpr std::array<std::string_view, 4> kLevelNames = {"error", "warning", "info", "debug"};

LogLevel read_log_level() {
  const std::string name = environment_variable("NOCK_LOG").value_or("warning");
  const auto* found = std::ranges::find(kLevelNames, name);
  if (found == kLevelNames.end()) {
    fail(ErrorKind::kValue, "NOCK_LOG is '", name, "'; set it to one of ", join(kLevelNames, ", "));
  }
  return static_cast<LogLevel>(found - kLevelNames.begin());
}

}  // namespace

LogLevel log_level() {
  static const LogLevel level = read_log_level();
  return level;
}

void write_log(LogLevel level, std::string_view message) {
  const std::string_view name = kLevelNames.at(static_cast<std::size_t>(level));
  std::fputs(concat("nock ", name, ": ", message, '\n').c_str(), stderr);
}

}  // namespace nock
