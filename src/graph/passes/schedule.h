#pragma once

#include <set>
#include <vector>

#include "graph/ir/graph.h"
#include "graph/passes/loop_nest.h"

namespace nock::graph {

/// A kernel, or a node that the executor runs itself.
struct Step {
  /// The matmul, attention, call or item at the heart of the step, or -1 if it is only loops.
  ValueId node = -1;
  /// The loops, or a matmul's epilogue.
  LoopNest nest;
  std::set<ValueId> reads;   ///< Buffers.
  std::set<ValueId> writes;  ///< Buffers.
};

/// A graph as steps that run in order.
struct Schedule {
  Graph graph;
  /// The buffer of each value, as `StorageChoice` has it.
  std::vector<ValueId> buffer;
  std::vector<Step> steps;

  bool is_kernel(const Step& step) const {
    return step.node < 0 || graph[step.node].kind() < Kind::kCall;
  }

  /// The `result` and `updated` nodes of a call.
  std::vector<ValueId> results_of(ValueId call) const {
    std::vector<ValueId> results;
    for (ValueId next = call + 1;
         next < graph.size() && !graph[next].operands.empty() && graph[next].operands[0] == call;
         ++next) {
      results.push_back(next);
    }
    return results;
  }
};

}  // namespace nock::graph
