#include "base/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdlib>
#include <vector>

#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"

namespace nock {
namespace {

namespace fs = std::filesystem;

// The folder holds an entry as KEY, and a build in progress as KEY.lock and KEY.build-XXXXXX.
constexpr const char* kLockSuffix = ".lock";
constexpr const char* kBuildSuffix = ".build-";

std::uintmax_t configured_max_bytes() {
  const std::string text = environment_variable("NOCK_CACHE_MAX_MB").value_or("2048");
  const char* end = text.data() + text.size();
  std::uint32_t mebibytes = 0;
  const auto [stop, error] = std::from_chars(text.data(), end, mebibytes);
  if (error != std::errc{} || stop != end) {
    fail(ErrorKind::kValue, "NOCK_CACHE_MAX_MB is '", text, "'; set it to a whole number of MiB");
  }
  return std::uintmax_t{mebibytes} << 20;
}

fs::path configured_folder() {
  if (const auto folder = environment_variable("NOCK_CACHE_DIR")) return *folder;
  if (const auto base = environment_variable("XDG_CACHE_HOME")) return fs::path(*base) / "nock";
  if (const auto home = environment_variable("HOME")) return fs::path(*home) / ".cache/nock";
  fail(ErrorKind::kValue,
       "there is no place for the cache, as HOME is not set; set NOCK_CACHE_DIR");
}

/// Returns the folder's real path, so that changing a link or the working directory later cannot
/// lead to a folder that was not checked.
fs::path open_private_folder(fs::path folder) {
  const auto refuse = [&](const std::string& reason) {
    fail(ErrorKind::kRuntime, "cannot use the cache folder ", folder, ": ", reason,
         "; set NOCK_CACHE_DIR to a private folder of your own");
  };
  if (!folder.has_filename()) folder = folder.parent_path();
  std::error_code ignored;  // Whatever stops this also stops mkdir, which reports it.
  fs::create_directories(folder.parent_path(), ignored);
  struct stat status{};
  if ((mkdir(folder.c_str(), 0700) != 0 && errno != EEXIST) || stat(folder.c_str(), &status) != 0) {
    refuse(std::generic_category().message(errno));
  }
  if (!S_ISDIR(status.st_mode)) refuse("it is not a folder");
  if (status.st_uid != geteuid()) refuse("another user owns it, and Nock runs the code in it");
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    refuse("other users can write to it, and Nock runs the code in it");
  }
  return fs::canonical(folder);
}

bool is_key(std::string_view name) {
  return name.size() == Hash::kHexLength &&
         name.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

fs::path entry_path(const fs::path& folder, const std::string& key) {
  if (!is_key(key)) fail(ErrorKind::kValue, "the cache key '", key, "' is not a SHA-256 digest");
  return folder / key;
}

/// Covers the key too, so a sound entry under the wrong name is refused.
std::string checksum(const std::string& key, std::string_view contents) {
  return Hash().add(key).add(contents).finish();
}

void mark_used(const fs::path& entry) {
  std::error_code ignored;  // A read-only cache still serves hits.
  fs::last_write_time(entry, fs::file_time_type::clock::now(), ignored);
}

/// Says whether it removed the file.
bool remove_unless_locked(const fs::path& file) {
  const auto lock = FileLock::try_exclusive(file);
  std::error_code ignored;  // The next prune tries again.
  return lock && fs::remove(file, ignored);
}

}  // namespace

DiskCache::DiskCache()
    : max_bytes_(configured_max_bytes()), folder_(open_private_folder(configured_folder())) {}

std::optional<DiskCache::Entry> DiskCache::find(const std::string& key) const {
  const fs::path path = entry_path(folder_, key);
  std::optional<FileLock> pin = FileLock::shared(path);
  if (!pin) return std::nullopt;
  std::string contents = read_file(path).value_or("");
  const std::size_t size = contents.size() - std::min(contents.size(), Hash::kHexLength);
  const std::string trailer = contents.substr(size);
  contents.resize(size);
  if (trailer != checksum(key, contents)) {
    log(LogLevel::kInfo, "ignoring the damaged cache entry ", path);
    return std::nullopt;
  }
  mark_used(path);
  return Entry{.path = path, .contents = std::move(contents), .pin = std::move(*pin)};
}

void DiskCache::prune() const {
  struct Stored {
    fs::file_time_type used;
    std::uintmax_t bytes;
    fs::path path;
  };
  std::vector<Stored> entries;
  std::uintmax_t total = 0;
  std::error_code error;
  for (fs::directory_iterator item(folder_, error), end; item != end; item.increment(error)) {
    const fs::path& path = item->path();
    // NOCK_CACHE_DIR may name a folder that also holds the user's own files.
    if (!is_key(path.stem().native())) continue;
    const std::string suffix = path.extension();
    if (suffix == kLockSuffix || suffix.starts_with(kBuildSuffix)) {
      // A live builder holds its lock file for longer than it has a folder.
      const fs::path lock = fs::path(path).replace_extension(kLockSuffix);
      remove_unless_locked(lock);
      if (path != lock && !fs::exists(lock, error)) fs::remove_all(path, error);
    } else if (suffix.empty()) {
      const std::uintmax_t bytes = item->file_size(error);
      if (error) continue;
      entries.push_back({.used = item->last_write_time(error), .bytes = bytes, .path = path});
      total += bytes;
    }
  }
  std::ranges::sort(entries, {}, &Stored::used);
  for (const Stored& entry : entries) {
    if (total <= max_bytes_) break;
    if (remove_unless_locked(entry.path)) total -= entry.bytes;
  }
}

DiskCache::Builder::Builder(const DiskCache& cache, const std::string& key)
    : cache_(cache),
      lock_path_(entry_path(cache.folder_, key) += kLockSuffix),
      lock_(FileLock::exclusive(lock_path_)) {
  // The name is new each time, because the compiler of a killed builder may still be writing.
  std::string folder = cache.folder_ / (key + kBuildSuffix + "XXXXXX");
  if (mkdtemp(folder.data()) == nullptr) fail_on_file("create", folder);
  folder_ = folder;
}

DiskCache::Builder::~Builder() {
  std::error_code ignored;  // A later prune removes what is left.
  fs::remove_all(folder_, ignored);
  fs::remove(lock_path_, ignored);
  cache_.prune();
}

DiskCache::Entry DiskCache::Builder::publish(const std::string& key,
                                             std::string_view contents) const {
  const fs::path path = entry_path(cache_.folder_, key);
  const fs::path draft = folder_ / key;
  write_file(draft, std::string(contents) + checksum(key, contents));
  mark_used(draft);
  std::optional<FileLock> pin = FileLock::shared(draft);
  // A prune that had locked the old file would otherwise delete the new one, by its name.
  const std::optional<FileLock> replaced = FileLock::shared(path);
  if (!pin || chmod(draft.c_str(), 0600) != 0 || rename(draft.c_str(), path.c_str()) != 0) {
    fail_on_file("store", path);
  }
  return {.path = path, .contents = std::string(contents), .pin = std::move(*pin)};
}

}  // namespace nock
