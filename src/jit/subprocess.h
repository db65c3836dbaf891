#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace nock::jit {

struct ProcessResult {
  /// Empty on success, else a phrase such as "exited with status 1".
  std::string failure;
  /// Standard output and standard error, interleaved.
  std::string output;
};

/// Runs the program whose path is `command[0]`, with no shell and no input, and waits for it.
/// `scratch` is its TMPDIR, so removing that folder removes all that a killed program left.
/// It stays in the caller's process group, so Ctrl-C reaches it.
ProcessResult run_process(std::vector<std::string> command, const std::filesystem::path& scratch);

}  // namespace nock::jit
