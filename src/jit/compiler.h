#pragma once

#include <string>
#include <vector>

namespace nock::jit {

struct Compiler {
  /// The program's path, then any further words of `CXX`.
  std::vector<std::string> command;
  /// A digest of the contents of the programs in `command`, and of its other words. A new
  /// timestamp, or a link to the same program, does not change it.
  std::string identity;
};

/// The compiler that `CXX` names now, or else `c++`. Runs nothing. Throws if it is missing.
Compiler find_compiler();

}  // namespace nock::jit
