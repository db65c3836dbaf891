#pragma once

#include <filesystem>

namespace nock::jit {

/// A loaded shared library. Its code is unmapped when this is destroyed.
class SharedLibrary {
 public:
  explicit SharedLibrary(const std::filesystem::path& path);
  ~SharedLibrary();
  SharedLibrary(const SharedLibrary&) = delete;
  SharedLibrary& operator=(const SharedLibrary&) = delete;

  /// The address of an exported symbol. Throws if there is none.
  void* symbol(const char* name) const;

  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
  void* handle_;
};

}  // namespace nock::jit
