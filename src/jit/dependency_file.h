#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nock::jit {

/// The files listed in the Make rule that `-MMD` writes. The rule's target has no colon in it.
std::vector<std::string> parse_dependency_file(std::string_view rule);

}  // namespace nock::jit
