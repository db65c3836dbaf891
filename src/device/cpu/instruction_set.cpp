#include "device/cpu/instruction_set.h"

#include <vector>

#include "base/environment.h"
#include "base/error.h"

namespace nock::cpu {
namespace {

/// Best first.
std::vector<InstructionSet> known_sets() {
#ifdef __x86_64__
  const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  return {{"avx512", "-march=x86-64-v4", avx512},
          {"avx2", "-march=x86-64-v3", avx2},
          {"baseline", "-march=x86-64", true}};
#else
  return {{"baseline", "-march=armv8-a", true}};
#endif
}

}  // namespace

InstructionSet instruction_set() {
  std::vector<InstructionSet> sets = known_sets();
  std::erase_if(sets, [](const InstructionSet& set) { return !set.available; });
  const auto wanted = environment_variable("NOCK_CPU_ISA");
  if (!wanted) return sets.front();
  for (const InstructionSet& set : sets) {
    if (set.name == wanted) return set;
  }
  fail(ErrorKind::kValue, "NOCK_CPU_ISA is '", *wanted,
       "', but this CPU can only run: ", join(sets, ", ", &InstructionSet::name));
}

}  // namespace nock::cpu
