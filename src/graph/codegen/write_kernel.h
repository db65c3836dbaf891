#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/passes/schedule.h"

namespace nock::graph {

/// What a launch needs besides the code.
struct KernelFacts {
  std::vector<std::int32_t> operands;
  /// Zero when there is nothing to do. The kernel must then not be called.
  Expr elements;
  /// A rough time on one thread.
  Expr picoseconds;
  bool is_divisible = true;
};

struct KernelSource {
  std::string body;
  std::string_view header;
  /// What it does, in a few words.
  std::string summary;
  KernelFacts facts;
};

KernelSource write_kernel(const Schedule& schedule, const Step& step);

}  // namespace nock::graph
