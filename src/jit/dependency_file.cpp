#include "jit/dependency_file.h"

#include <algorithm>

namespace nock::jit {

std::vector<std::string> parse_dependency_file(std::string_view rule) {
  std::vector<std::string> files(1);
  for (std::size_t at = rule.find(':') + 1; at < rule.size(); ++at) {
    const std::size_t backslashes =
        std::min(rule.find_first_not_of('\\', at), rule.size() - 1) - at;
    at += backslashes;
    const char character = rule[at];
    std::string& file = files.back();
    if (character == ' ' || character == '\t' || character == '\n') {
      // Backslashes are doubled only before white space, where an odd one escapes it.
      file.append(backslashes / 2, '\\');
      const bool escaped = backslashes % 2 == 1;
      if (character == '\n' && !escaped) break;
      if (character != '\n' && escaped) {
        file += character;
      } else {
        files.emplace_back();
      }
    } else {
      file.append(character == '#' && backslashes > 0 ? backslashes - 1 : backslashes, '\\');
      file += character;
      if (rule.substr(at).starts_with("$$")) ++at;
    }
  }
  std::erase(files, "");
  return files;
}

}  // namespace nock::jit
