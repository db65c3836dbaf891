#pragma once

#include <functional>
#include <locale>
#include <sstream>
#include <string>
#include <string_view>

namespace nock {

/// Prints the parts one after another. The process's locale has no effect, so the result can go
/// into generated source.
template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  (out << ... << parts);
  return std::move(out).str();
}

/// Prints `show(item)` for each item, with `separator` between them.
template <class Range, class Show = std::identity>
std::string join(const Range& items, std::string_view separator, Show show = {}) {
  std::string text;
  std::string_view before;
  for (const auto& item : items) {
    text += concat(before, std::invoke(show, item));
    before = separator;
  }
  return text;
}

}  // namespace nock
