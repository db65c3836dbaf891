#pragma once

#include <string>
#include <vector>

#include "graph/codegen/write_kernel.h"

namespace nock::graph {

/// The source of all of a schedule's kernels, with equal ones written once.
struct Unit {
  struct Entry {
    std::string symbol;  ///< The exported function.
    std::string summary;
    KernelFacts facts;
  };

  std::string source;  ///< Empty if there are no kernels.
  /// One for each step. Those of calls and items are blank.
  std::vector<Entry> entries;
};

Unit write_unit(const Schedule& schedule);

}  // namespace nock::graph
