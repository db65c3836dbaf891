#include "graph/exec/launcher.h"

#include <algorithm>
#include <utility>

namespace nock::graph {
namespace {

/// Unwinds through the kernel, whose frames hold nothing that needs destroying.
[[noreturn]] void report_fault(kernel::Fault fault, std::int64_t value, std::int64_t limit) {
  if (fault == kernel::Fault::kDivisionByZero) {
    fail(ErrorKind::kZeroDivision, "integer division or remainder by zero");
  }
  fail(ErrorKind::kIndex, "index ", value, " is out of range for an axis of size ", limit);
}

}  // namespace

void Launcher::launch(std::span<const SlicePlan::Launch> launches, int wanted, int pool,
                      void* const* addresses, const std::int64_t* symbols) {
  const int threads = std::min(wanted, pool);
  if (std::ssize(workers_) < threads) workers_.resize(threads);
  const auto scratch = [](const kernel::Call* call, std::int64_t bytes) -> void* {
    return reinterpret_cast<Worker*>(const_cast<kernel::Call*>(call))->scratch.reserve(bytes);
  };
  const kernel::Call first{addresses, symbols, nullptr, 0, 1, scratch, report_fault};

  if (threads == 1) {
    kernel::Call& call = workers_.front().call = first;
    for (const SlicePlan::Launch& launch : launches) {
      call.operands = launch.operands;
      if (launch.parts > 0) launch.kernel(call);
    }
    return;
  }
  launches_ = launches;
  first_ = first;
  cpu::run_team(
      threads, pool,
      [](void* self, cpu::Member& member) noexcept { static_cast<Launcher*>(self)->work(member); },
      this);
  if (failed_.load(std::memory_order_relaxed)) {
    failed_ = false;
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void Launcher::work(cpu::Member& member) noexcept {
  kernel::Call& call = workers_[member.index()].call = first_;
  call.part = member.index();
  for (const SlicePlan::Launch& launch : launches_) {
    if (launch.waits) member.barrier();
    call.parts = std::min(launch.parts, member.count());
    if (call.part >= call.parts || failed_.load(std::memory_order_relaxed)) continue;
    call.operands = launch.operands;
    try {
      launch.kernel(call);
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }
}

}  // namespace nock::graph
