#pragma once

#include <memory>
#include <string>
#include <vector>

#include "graph/codegen/write_unit.h"
#include "graph/passes/plan_memory.h"
#include "jit/shared_library.h"
#include "nock/kernel/abi.h"
#include "op/search_order.h"

namespace nock::graph {

/// A compiled graph. It never changes, so any number of threads may run it at once.
struct Program {
  /// What runs one of the schedule's steps: a kernel or an operator. An item has neither.
  struct Action {
    kernel::Kernel kernel = nullptr;
    std::unique_ptr<Operator> call;
    /// The memory regions, as `MemoryPlan::region` numbers them, that a kernel reads and writes.
    std::vector<int> reads;
    std::vector<int> writes;
  };

  Schedule schedule;
  std::vector<Slice> slices;
  MemoryPlan memory;
  Unit unit;
  std::vector<Action> actions;
  /// Positions among the inputs of those that a run changes.
  std::vector<int> written_inputs;
  std::shared_ptr<jit::SharedLibrary> library;
  bool ran_compiler = false;  ///< False if the disk cache had the code.

  const Graph& graph() const { return schedule.graph; }
};

/// Verifies, optimises and builds a graph for this CPU. Its calls go to `libraries`.
std::shared_ptr<const Program> compile(const Graph& graph, const op::SearchOrder& libraries);

/// The names of the operators that the program calls, other than Nock's own, without repeats.
std::vector<std::string> fallback_operators(const Program& program);

/// Its guards, slices, kernels and calls, for people.
std::string describe(const Program& program);

}  // namespace nock::graph
