#pragma once

#include <atomic>
#include <exception>
#include <span>
#include <vector>

#include "device/cpu/team.h"
#include "graph/exec/plan.h"

namespace nock::graph {

/// Runs kernels in order, on one thread or in one parallel region. It owns their scratch memory.
class Launcher {
 public:
  /// Uses up to `wanted` of the `pool` threads. Throws what the first failing kernel reports; no
  /// kernel that depends on that one starts.
  void launch(std::span<const SlicePlan::Launch> launches, int wanted, int pool,
              void* const* addresses, const std::int64_t* symbols);

 private:
  struct alignas(cpu::kCacheLine) Worker {
    kernel::Call call;  ///< First, so that a kernel's callback can find the rest from it.
    cpu::Workspace scratch;
  };

  void work(cpu::Member& member) noexcept;

  std::vector<Worker> workers_;
  std::span<const SlicePlan::Launch> launches_;
  kernel::Call first_{};
  std::atomic<bool> failed_ = false;
  std::exception_ptr failure_;
};

}  // namespace nock::graph
