#include "base/file.h"

#include <cerrno>
#include <fstream>
#include <sstream>
#include <system_error>

#include "base/error.h"

namespace nock {

std::optional<std::string> read_file(const std::filesystem::path& path) {
  const std::ifstream file(path, std::ios::binary);
  if (!file) return std::nullopt;
  std::ostringstream contents;
  contents << file.rdbuf();
  return std::move(contents).str();
}

void write_file(const std::filesystem::path& path, std::string_view contents) {
  std::ofstream file(path, std::ios::binary);
  file << contents;
  file.close();
  if (!file) fail_on_file("write", path);
}

void fail_on_file(const char* action, const std::filesystem::path& path) {
  const std::string reason = std::generic_category().message(errno);
  fail(ErrorKind::kRuntime, "cannot ", action, ' ', path, ": ", reason);
}

}  // namespace nock
