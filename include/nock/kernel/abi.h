/// All that generated code and the runtime know of each other. Every type has C's layout.
#pragma once

#include "nock/kernel/types.h"

/// Starts the definition of a `Kernel`.
#define NOCK_KERNEL extern "C" __attribute__((visibility("default"))) void

namespace nock::kernel {

enum class Fault : i32 { kIndexOutOfRange, kDivisionByZero };  // NOLINT(performance-enum-size)

/// One thread's share of one launch.
struct Call {
  void* const* addresses;  ///< Of every buffer in the program.
  const i64* symbols;      ///< The value of every symbol in the program.
  /// Positions in those two tables, and offsets. Layers of a model differ only here, and so share
  /// their code.
  const i32* operands;
  i32 part;
  i32 parts;
  /// At least `bytes` of this thread's own memory, aligned to 64. It replaces any given before.
  void* (*scratch)(const Call* call, i64 bytes);
  /// Abandons the kernel, and does not return.
  void (*fail)(Fault fault, i64 value, i64 limit);
};

using Kernel = void (*)(const Call& call);

}  // namespace nock::kernel
