#pragma once

#include <cstdint>
#include <memory>
#include <ranges>
#include <vector>

#include "graph/exec/executor.h"
#include "loaded_bridge.h"

namespace nock::python {

class Variant;

/// Holds a reference to each of some storages.
class RetainedStorages {
 public:
  RetainedStorages() = default;
  RetainedStorages(const RetainedStorages&) = delete;
  RetainedStorages& operator=(const RetainedStorages&) = delete;
  ~RetainedStorages() { release(); }

  /// Replaces those held before, which may be among the new ones.
  void keep(std::span<const Memory> memory) {
    storages_.reserve(memory.size());
    auto held = memory | std::views::transform(&Memory::storage) |
                std::views::filter([](Storage* storage) { return storage != nullptr; });
    for (Storage* storage : held) bridge().retain(storage);
    release();
    for (Storage* storage : held) storages_.push_back(storage);
  }

  void release() noexcept {
    for (Storage* storage : storages_) bridge().release(storage);
    storages_.clear();
  }

 private:
  std::vector<Storage*> storages_;
};

/// What a variant that ends at a branch leaves for the next: the answer, and blocks of bytes.
/// The first block starts with the answer.
class Handoff {
 public:
  /// Keeps the outputs of the executor's last run, in place of what was kept before.
  void take(const graph::Executor& executor, std::shared_ptr<Variant> from) {
    blocks_.clear();
    byte_counts_.clear();
    for (std::size_t at = 0; at < executor.output_count(); ++at) {
      blocks_.push_back(executor.output_memory(at));
      byte_counts_.push_back(executor.output_layout(at).size[0]);
    }
    retained_.keep(blocks_);
    from_ = std::move(from);
  }

  void release() noexcept {
    retained_.release();
    from_.reset();
  }

  /// Null at the start of a call, when there is nothing else either.
  const std::shared_ptr<Variant>& from() const { return from_; }
  const std::vector<Memory>& blocks() const { return blocks_; }
  const std::vector<std::int64_t>& byte_counts() const { return byte_counts_; }
  std::int64_t answer() const { return *reinterpret_cast<std::int64_t*>(blocks_[0].data); }

 private:
  std::shared_ptr<Variant> from_;
  std::vector<Memory> blocks_;
  std::vector<std::int64_t> byte_counts_;
  RetainedStorages retained_;
};

}  // namespace nock::python
