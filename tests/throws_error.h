#pragma once

#include <gmock/gmock.h>

#include "base/error.h"

namespace nock {

/// Matches a callable that throws an `Error` of this kind, with each of `parts` in its message.
template <class... Parts>
auto throws_error(ErrorKind kind, const Parts&... parts) {
  return testing::Throws<Error>(
      testing::AllOf(testing::Property(&Error::kind, kind),
                     testing::Property(&Error::what, testing::HasSubstr(std::string(parts)))...));
}

}  // namespace nock
