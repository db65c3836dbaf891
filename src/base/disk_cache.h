#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/file_lock.h"

namespace nock {

/// The content-addressed cache, which all of a user's threads and processes share. A key is the
/// result of `Hash::finish`. To build each entry only once:
///
///     if (auto entry = cache.find(key)) return *std::move(entry);
///     const DiskCache::Builder builder(cache, key);
///     if (auto entry = cache.find(key)) return *std::move(entry);
///     return builder.publish(key, make(builder.folder()));
class DiskCache {
 public:
  /// A checked entry. It is not pruned for as long as this object lives.
  struct Entry {
    /// Holds `contents` and then a checksum. `dlopen` ignores the extra bytes.
    std::filesystem::path path;
    std::string contents;
    FileLock pin;
  };

  /// The sole right to build a key. Ending it removes its files and prunes the cache.
  class Builder {
   public:
    /// Waits for any other builder of `key`.
    Builder(const DiskCache& cache, const std::string& key);
    ~Builder();
    Builder(const Builder&) = delete;
    Builder& operator=(const Builder&) = delete;

    /// An empty folder that nobody else uses.
    const std::filesystem::path& folder() const { return folder_; }

    /// Adds or replaces an entry in one step. Its key need not be the builder's.
    /// A pin protects only the file it was taken on, so never replace a sound entry that is used by
    /// its path.
    Entry publish(const std::string& key, std::string_view contents) const;

   private:
    const DiskCache& cache_;
    std::filesystem::path lock_path_;
    FileLock lock_;
    std::filesystem::path folder_;
  };

  /// Opens the cache that the environment names now, creating its folder if need be. Throws if
  /// another user could put code in it.
  DiskCache();

  const std::filesystem::path& folder() const { return folder_; }

  /// Gives nothing if the entry is missing or damaged.
  std::optional<Entry> find(const std::string& key) const;

 private:
  void prune() const;

  std::uintmax_t max_bytes_;
  std::filesystem::path folder_;
};

}  // namespace nock
