#pragma once

#include <filesystem>
#include <optional>
#include <utility>

namespace nock {

/// An `flock` on the file that a path names. It works between threads as between processes, dies
/// with its process, and does not pass to programs that the process starts.
///
/// The holder of an exclusive lock may delete the file. Those who waited for it notice, and start
/// again with whatever the path names then.
class FileLock {
 public:
  /// Waits for a shared lock. Gives nothing if the file cannot be opened.
  static std::optional<FileLock> shared(const std::filesystem::path& path);
  /// Waits for an exclusive lock, creating the file if need be.
  static FileLock exclusive(const std::filesystem::path& path);
  /// Gives nothing if the file is missing or locked.
  static std::optional<FileLock> try_exclusive(const std::filesystem::path& path);

  FileLock(FileLock&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  FileLock& operator=(FileLock&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    return *this;
  }
  ~FileLock();

 private:
  explicit FileLock(int descriptor) : descriptor_(descriptor) {}

  static std::optional<FileLock> acquire(const std::filesystem::path& path, int open_flags,
                                         int operation);

  int descriptor_;
};

}  // namespace nock
