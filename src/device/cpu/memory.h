#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace nock::cpu {

inline constexpr std::int64_t kCacheLine = 64;

constexpr std::int64_t round_up(std::int64_t value, std::int64_t multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

/// Working memory, aligned to a cache line, that grows to the largest size asked of it.
class Workspace {
 public:
  /// At least `bytes` of memory. Growing discards the contents.
  std::byte* reserve(std::int64_t bytes) {
    if (bytes > capacity_) grow(bytes);
    return data_.get();
  }

 private:
  struct Free {
    void operator()(std::byte* data) const { std::free(data); }
  };

  void grow(std::int64_t bytes);

  std::unique_ptr<std::byte, Free> data_;
  std::int64_t capacity_ = 0;
};

}  // namespace nock::cpu
