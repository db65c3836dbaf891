#pragma once

#include <string_view>

namespace nock::cpu {

struct InstructionSet {
  std::string_view name;
  std::string_view compiler_flag;
  bool available;  ///< Whether this CPU has it.
};

/// What code is generated for: the set named by `NOCK_CPU_ISA`, else the best that the CPU has.
InstructionSet instruction_set();

}  // namespace nock::cpu
