#include "base/hash.h"

#include <openssl/evp.h>

#include <array>
#include <cstdint>

#include "base/error.h"

namespace nock {
namespace {

void check(bool succeeded) {
  if (!succeeded) fail(ErrorKind::kRuntime, "OpenSSL could not compute a SHA-256 digest");
}

}  // namespace

Hash::Hash() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  check(context_ && EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr) == 1);
}

Hash& Hash::add(std::string_view field) {
  const std::uint64_t length = field.size();
  check(EVP_DigestUpdate(context_.get(), &length, sizeof length) == 1);
  check(EVP_DigestUpdate(context_.get(), field.data(), field.size()) == 1);
  return *this;
}

std::string Hash::finish() {
  std::array<unsigned char, kHexLength / 2> digest{};
  check(EVP_DigestFinal_ex(context_.get(), digest.data(), nullptr) == 1);
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string hex;
  for (const unsigned char byte : digest) hex += {kDigits[byte / 16], kDigits[byte % 16]};
  return hex;
}

}  // namespace nock
