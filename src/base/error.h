#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "base/text.h"

namespace nock {

/// What went wrong. Bindings choose the exception class of their language from it.
enum class ErrorKind : std::uint8_t {
  kValue,         ///< An argument, a setting or a graph is not valid.
  kIndex,         ///< An index held in a tensor is out of range.
  kZeroDivision,  ///< An integer was divided by zero.
  kCompile,       ///< The compiler is missing, or rejected the source.
  kRuntime,       ///< The system or an operator failed.
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

template <class... Parts>
[[noreturn]] void fail(ErrorKind kind, const Parts&... parts) {
  throw Error(kind, concat(parts...));
}

}  // namespace nock
