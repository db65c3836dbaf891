#pragma once

#include <cstdint>
#include <string_view>

#include "base/text.h"

namespace nock {

enum class LogLevel : std::uint8_t { kError, kWarning, kInfo, kDebug };

/// The most detailed level that is shown: `NOCK_LOG`, or kWarning if that is not set. The variable
/// is read once. For as long as it names no level, this throws.
LogLevel log_level();

/// Writes one line to standard error, in one piece, whatever `log_level()` is.
void write_log(LogLevel level, std::string_view message);

/// The parts are only formatted if the level is shown.
template <class... Parts>
void log(LogLevel level, const Parts&... parts) {
  if (level <= log_level()) write_log(level, concat(parts...));
}

}  // namespace nock
