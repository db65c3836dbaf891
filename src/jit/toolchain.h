#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "jit/shared_library.h"

namespace nock::jit {

/// One translation unit, to be built into a shared library.
struct Source {
  std::string text;
  std::vector<std::string> compile_flags;
  std::vector<std::string> link_flags;
  /// Part of the cache key. It stands for what the key cannot see: the version of the headers
  /// found through `-isystem` and of the libraries in `link_flags`.
  std::string dependency_versions;
  /// Shown on standard error if the compiler has to run. Empty for quick builds.
  std::string progress_message;
  /// Compile flags that only some compilers know, and only those need.
  std::vector<std::string> flags_if_accepted = {};
};

struct Built {
  std::shared_ptr<SharedLibrary> library;
  bool compiled = false;  ///< False if the disk cache had it.
};

/// Loads the library for `source`, compiling it unless the disk cache has it. The source is built
/// as C++20, position independent, with `include_directory()` on the include path.
/// Any thread or process may call this; those that ask for the same library cause one compile.
Built build(const Source& source);

/// The folder that holds `nock/...` headers: `../include`, seen from libnock.so.
std::filesystem::path include_directory();

}  // namespace nock::jit
