#pragma once

#include <cstdlib>
#include <optional>
#include <string>

namespace nock {

/// The value of an environment variable. An empty one counts as not set.
inline std::optional<std::string> environment_variable(const char* name) {
  const char* value = std::getenv(name);
  if (value == nullptr || *value == '\0') return std::nullopt;
  return value;
}

}  // namespace nock
