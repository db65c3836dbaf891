#pragma once

#include <functional>

#include "graph/ir/graph.h"

namespace nock::graph {

/// Builds a new graph from `graph`, node by node. `replace` gets a node's old id and a copy whose
/// operands are already in the new graph, and returns what stands for it there.
inline Graph rewrite(const Graph& graph,
                     const std::function<ValueId(Graph& into, ValueId old, Node node)>& replace) {
  Graph into(graph.symbols());
  std::vector<ValueId> replacement(graph.size());
  for (ValueId value = 0; value < graph.size(); ++value) {
    Node node = graph[value];
    for (ValueId& operand : node.operands) operand = replacement[operand];
    replacement[value] = replace(into, value, std::move(node));
  }
  for (const ValueId output : graph.outputs()) into.add_output(replacement[output]);
  return into;
}

}  // namespace nock::graph
