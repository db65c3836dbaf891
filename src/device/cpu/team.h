#pragma once

#include <atomic>
#include <cstdint>

#include "device/cpu/memory.h"

namespace nock::cpu {

/// One thread's place in a parallel region.
class Member {
 public:
  Member(int index, int count, std::atomic<std::int64_t>* arrivals)
      : index_(index), count_(count), arrivals_(arrivals) {}

  int index() const { return index_; }
  int count() const { return count_; }

  /// Returns when every member has arrived, with all their earlier writes visible.
  void barrier();

 private:
  int index_;
  int count_;
  std::atomic<std::int64_t>* arrivals_;
  std::int64_t expected_ = 0;
};

/// How many threads to use when the host offers `offered`: `NOCK_NUM_THREADS` overrides it, and a
/// forked child gets one, because the OpenMP runtime would hang there.
int usable_threads(int offered);

/// Runs `work` on up to `wanted` of the OpenMP runtime's threads, the caller among them as member
/// 0. Fewer may arrive. `pool` is the size that the host keeps the runtime's pool at; asking for
/// another would end and restart threads.
void run_team(int wanted, int pool, void (*work)(void* context, Member& member) noexcept,
              void* context);

}  // namespace nock::cpu
