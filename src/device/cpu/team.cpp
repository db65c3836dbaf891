#include "device/cpu/team.h"

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>

#include <algorithm>
#include <charconv>
#include <string_view>

#include "base/environment.h"
#include "base/error.h"

namespace nock::cpu {
namespace {

constexpr int kMaxThreads = 1024;
/// Some tens of microseconds. After that the awaited thread has probably lost its core.
constexpr int kSpinsBeforeYielding = 2000;

bool forked = false;
[[maybe_unused]] const int kForkHandler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

/// The entry points that GNU's, LLVM's and Intel's OpenMP runtimes all export.
struct OpenMp {
  void (*parallel)(void (*)(void*), void*, unsigned threads, unsigned flags);
  int (*thread_index)();
  int (*thread_count)();
};

OpenMp load_openmp() {
  void* library = RTLD_DEFAULT;
  if (dlsym(library, "GOMP_parallel") == nullptr) {
    library = dlopen("libgomp.so.1", RTLD_NOW);
    if (library == nullptr) fail(ErrorKind::kRuntime, "cannot load OpenMP: ", dlerror());
  }
  return {reinterpret_cast<decltype(OpenMp::parallel)>(dlsym(library, "GOMP_parallel")),
          reinterpret_cast<int (*)()>(dlsym(library, "omp_get_thread_num")),
          reinterpret_cast<int (*)()>(dlsym(library, "omp_get_num_threads"))};
}

int threads_from_environment() {
  const auto setting = environment_variable("NOCK_NUM_THREADS");
  if (!setting) return 0;
  const std::string_view text = *setting;
  int threads = 0;
  const char* end = std::from_chars(text.begin(), text.end(), threads).ptr;
  if (end != text.end() || threads < 1 || threads > kMaxThreads) {
    fail(ErrorKind::kValue, "NOCK_NUM_THREADS is '", text, "'; use a number from 1 to ",
         kMaxThreads);
  }
  return threads;
}

void pause() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("yield");
#endif
}

}  // namespace

void Member::barrier() {
  expected_ += count_;
  if (arrivals_->fetch_add(1, std::memory_order_acq_rel) + 1 >= expected_) return;
  for (int spins = 0; arrivals_->load(std::memory_order_acquire) < expected_;) {
    if (spins < kSpinsBeforeYielding) {
      ++spins;
      pause();
    } else {
      sched_yield();
    }
  }
}

int usable_threads(int offered) {
  static const int kOverride = threads_from_environment();
  if (forked) return 1;
  return kOverride > 0 ? kOverride : offered;
}

void run_team(int wanted, int pool, void (*work)(void*, Member&) noexcept, void* context) {
  static const OpenMp kOpenMp = load_openmp();
  struct Region {
    int wanted;
    void (*work)(void*, Member&) noexcept;
    void* context;
    alignas(kCacheLine) std::atomic<std::int64_t> arrivals = 0;
  } region{wanted, work, context};
  const auto enter = [](void* opaque) {
    auto& shared = *static_cast<Region*>(opaque);
    Member member(kOpenMp.thread_index(), std::min(shared.wanted, kOpenMp.thread_count()),
                  &shared.arrivals);
    if (member.index() < member.count()) shared.work(shared.context, member);
  };
  kOpenMp.parallel(enter, &region, pool, 0);
}

}  // namespace nock::cpu
