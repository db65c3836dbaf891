#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace nock::op {

/// Everything that a plan depends on, as words. Plans are found by all of it, never by its hash.
using PlanKey = std::span<const std::int64_t>;

/// A bounded map from keys to immutable plans, shared by any number of threads.
template <class Plan>
class PlanCache {
  struct Entry {
    std::vector<std::int64_t> key;
    std::shared_ptr<const Plan> plan;
    /// Set by readers, so that a plan that only ever hits in them does not look idle.
    std::atomic<bool> used = false;
    /// Set when the cache drops the entry, so that readers drop it too.
    std::atomic<bool> retired = false;
  };
  using Entries = std::list<std::shared_ptr<Entry>>;

 public:
  /// One caller's way in. It remembers recent entries, so a hit takes no lock and writes to no
  /// shared memory. One thread uses it at a time.
  class Reader {
   public:
    explicit Reader(PlanCache& cache) : cache_(&cache) {}

    /// The plan, or null. It stays valid until the next call on this reader.
    const Plan* find(PlanKey key) {
      std::shared_ptr<Entry>& entry = recent_[slot_of(key)];
      if (!entry || entry->retired.load(std::memory_order_relaxed) ||
          !std::ranges::equal(entry->key, key)) {
        entry = cache_->find(key);
        if (!entry) return nullptr;
      }
      if (!entry->used.load(std::memory_order_relaxed)) entry->used = true;
      return entry->plan.get();
    }

    /// Stores `plan`, in place of any other for the key. It stays valid as `find`'s result does.
    const Plan* insert(PlanKey key, std::shared_ptr<const Plan> plan) {
      return (recent_[slot_of(key)] = cache_->insert(key, std::move(plan)))->plan.get();
    }

   private:
    static constexpr int kSlotBits = 6;

    static std::size_t slot_of(PlanKey key) {
      std::uint64_t mixed = 0;
      for (const std::int64_t word : key) mixed = mixed * 3 + static_cast<std::uint64_t>(word);
      return (mixed * 0x9e3779b97f4a7c15U) >> (64 - kSlotBits);
    }

    PlanCache* cache_;
    std::array<std::shared_ptr<Entry>, 1 << kSlotBits> recent_;
  };

  explicit PlanCache(std::size_t capacity) : capacity_(capacity) {}

  void clear() {
    const std::scoped_lock lock(mutex_);
    while (!entries_.empty()) erase(entries_.begin());
  }

  std::size_t size() const {
    const std::scoped_lock lock(mutex_);
    return entries_.size();
  }

 private:
  static std::string_view bytes_of(PlanKey key) {
    return {reinterpret_cast<const char*>(key.data()), key.size_bytes()};
  }

  std::shared_ptr<Entry> find(PlanKey key) const {
    const std::scoped_lock lock(mutex_);
    const auto found = index_.find(bytes_of(key));
    return found == index_.end() ? nullptr : *found->second;
  }

  std::shared_ptr<Entry> insert(PlanKey key, std::shared_ptr<const Plan> plan) {
    auto entry = std::make_shared<Entry>();
    entry->key.assign(key.begin(), key.end());
    entry->plan = std::move(plan);
    const std::scoped_lock lock(mutex_);
    if (const auto old = index_.find(bytes_of(key)); old != index_.end()) erase(old->second);
    if (entries_.size() >= capacity_) evict();
    index_.emplace(bytes_of(entry->key), entries_.insert(entries_.end(), entry));
    return entry;
  }

  /// Drops the oldest entry that was not used since it was last passed over.
  void evict() {
    for (std::size_t passed = 0; passed < capacity_ && entries_.front()->used.exchange(false);
         ++passed) {
      entries_.splice(entries_.end(), entries_, entries_.begin());
    }
    erase(entries_.begin());
  }

  void erase(typename Entries::iterator position) {
    (*position)->retired = true;
    index_.erase(bytes_of((*position)->key));
    entries_.erase(position);
  }

  std::size_t capacity_;
  mutable std::mutex mutex_;
  Entries entries_;
  std::unordered_map<std::string_view, typename Entries::iterator> index_;
};

}  // namespace nock::op
