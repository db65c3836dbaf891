#pragma once

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "base/environment.h"
#include "base/file.h"

namespace nock {

/// Sets or unsets an environment variable until the end of the scope.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::optional<std::string>& value)
      : name_(name), before_(environment_variable(name)) {
    set(value);
  }
  ~ScopedVariable() { set(before_); }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;

 private:
  void set(const std::optional<std::string>& value) const {
    value ? setenv(name_, value->c_str(), 1) : unsetenv(name_);
  }

  const char* name_;
  std::optional<std::string> before_;
};

/// Gives Nock an empty cache of the default size until the end of the scope, then deletes it.
class TemporaryCache {
 public:
  TemporaryCache() = default;
  ~TemporaryCache() {
    std::error_code ignored;
    std::filesystem::remove_all(scratch_, ignored);
  }
  TemporaryCache(const TemporaryCache&) = delete;
  TemporaryCache& operator=(const TemporaryCache&) = delete;

  /// A folder for the test's own files.
  const std::filesystem::path& scratch() const { return scratch_; }

  std::filesystem::path folder() const { return scratch_ / "cache"; }

  /// The sorted names of all that is in `folder()`.
  std::vector<std::string> names() const {
    std::vector<std::string> names;
    for (const auto& item : std::filesystem::directory_iterator(folder())) {
      names.push_back(item.path().filename());
    }
    std::ranges::sort(names);
    return names;
  }

 private:
  static std::filesystem::path create_scratch() {
    std::string path = std::filesystem::temp_directory_path() / "nock-test-XXXXXX";
    if (mkdtemp(path.data()) == nullptr) fail_on_file("create", path);
    return std::filesystem::canonical(path);
  }

  std::filesystem::path scratch_ = create_scratch();
  ScopedVariable folder_variable_{"NOCK_CACHE_DIR", folder()};
  ScopedVariable size_variable_{"NOCK_CACHE_MAX_MB", std::nullopt};
};

}  // namespace nock
