#include "device/cpu/memory.h"

#include "base/error.h"

namespace nock::cpu {

void Workspace::grow(std::int64_t bytes) {
  data_.reset();
  capacity_ = 0;
  // The headroom keeps a sequence that grows by one token a call from reallocating each time.
  const std::int64_t capacity = round_up(bytes + bytes / 8, kCacheLine);
  data_.reset(static_cast<std::byte*>(std::aligned_alloc(kCacheLine, capacity)));
  if (!data_) fail(ErrorKind::kRuntime, "out of memory: cannot allocate ", bytes, " bytes");
  capacity_ = capacity;
}

}  // namespace nock::cpu
