#pragma once

#include <cstddef>
#include <memory>
#include <ranges>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace nock {

/// SHA-256 over a sequence of fields. Each field is preceded by its length, so ("ab", "c") and
/// ("a", "bc") differ.
class Hash {
 public:
  static constexpr std::size_t kHexLength = 64;

  Hash();

  Hash& add(std::string_view field);

  /// Adds the count too, so an item that moves to the next list changes the digest.
  template <std::ranges::sized_range Fields>
  Hash& add_list(const Fields& fields) {
    add(std::to_string(std::ranges::size(fields)));
    for (const auto& field : fields) add(field);
    return *this;
  }

  /// The digest in lower-case hexadecimal. Nothing can be added afterwards.
  std::string finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

}  // namespace nock
