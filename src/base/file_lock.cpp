#include "base/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

namespace nock {
namespace {

bool names_file(const std::filesystem::path& path, int descriptor) {
  struct stat named{};
  struct stat held{};
  return stat(path.c_str(), &named) == 0 && fstat(descriptor, &held) == 0 &&
         named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

}  // namespace

std::optional<FileLock> FileLock::shared(const std::filesystem::path& path) {
  return acquire(path, O_RDONLY, LOCK_SH);
}

FileLock FileLock::exclusive(const std::filesystem::path& path) {
  std::optional<FileLock> lock = acquire(path, O_RDWR | O_CREAT, LOCK_EX);
  if (!lock) fail_on_file("lock", path);
  return std::move(*lock);
}

std::optional<FileLock> FileLock::try_exclusive(const std::filesystem::path& path) {
  return acquire(path, O_RDWR, LOCK_EX | LOCK_NB);
}

std::optional<FileLock> FileLock::acquire(const std::filesystem::path& path, int open_flags,
                                          int operation) {
  while (true) {
    FileLock lock(open(path.c_str(), open_flags | O_CLOEXEC, 0600));
    if (lock.descriptor_ < 0 || TEMP_FAILURE_RETRY(flock(lock.descriptor_, operation)) != 0) {
      return std::nullopt;
    }
    if (names_file(path, lock.descriptor_)) return lock;
  }
}

FileLock::~FileLock() {
  if (descriptor_ < 0) return;
  // Closing alone would leave the lock with any child that was forked while it was held.
  flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

}  // namespace nock
