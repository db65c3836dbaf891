#include "jit/compiler.h"

#include <unistd.h>

#include <filesystem>
#include <iterator>
#include <optional>
#include <sstream>

#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"

namespace nock::jit {
namespace {

namespace fs = std::filesystem;

/// Looks `name` up as a shell would. Links are not resolved: `clang++` is a link to `clang`, and
/// acts on the name that it is called by.
std::optional<fs::path> find_program(const std::string& name) {
  const auto runnable = [](const fs::path& path) {
    return access(path.c_str(), X_OK) == 0 && fs::is_regular_file(path);
  };
  if (name.find('/') != std::string::npos) {
    return runnable(name) ? std::optional(name) : std::nullopt;
  }
  std::istringstream folders(environment_variable("PATH").value_or("/usr/bin:/bin"));
  for (std::string folder; std::getline(folders, folder, ':');) {
    if (fs::path path = fs::path(folder) / name; runnable(path)) return path;
  }
  return std::nullopt;
}

std::string program_digest(const fs::path& program) {
  return Hash().add(read_file(program).value_or(program)).finish();
}

}  // namespace

Compiler find_compiler() {
  const std::string setting = environment_variable("CXX").value_or("c++");
  std::vector<std::string> command = {setting};
  if (!find_program(setting)) {
    std::istringstream words(setting);
    command.assign(std::istream_iterator<std::string>(words), {});
  }
  const auto program = command.empty() ? std::nullopt : find_program(command.front());
  if (!program) {
    fail(ErrorKind::kCompile, "cannot find the C++ compiler '", setting,
         "'; install one (on Debian: apt install g++), or set CXX to a C++20 compiler");
  }
  command.front() = *program;

  Hash identity;
  for (const std::string& word : command) {
    const auto path = find_program(word);
    identity.add(path ? program_digest(*path) : word);
  }
  return {.command = std::move(command), .identity = identity.finish()};
}

}  // namespace nock::jit
