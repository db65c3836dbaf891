#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace nock {

/// The whole file, or nothing if it cannot be read.
std::optional<std::string> read_file(const std::filesystem::path& path);

/// Creates or overwrites the file. Throws if it cannot, as on a full disk.
void write_file(const std::filesystem::path& path, std::string_view contents);

/// Throws an error such as "cannot write "x": No space left on device", from `errno`.
[[noreturn]] void fail_on_file(const char* action, const std::filesystem::path& path);

}  // namespace nock
