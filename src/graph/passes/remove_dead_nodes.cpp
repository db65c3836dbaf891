#include "graph/passes/remove_dead_nodes.h"

#include "graph/ir/verify.h"
#include "graph/passes/rewrite.h"

namespace nock::graph {

Graph remove_dead_nodes(const Graph& graph) {
  std::vector<bool> is_input_memory(graph.size());
  for (ValueId value = 0; value < graph.size(); ++value) {
    const std::optional<ValueId> base = graph.overwritten_by(value);
    is_input_memory[value] = base ? is_input_memory[*base] : graph[value].kind() == Kind::kInput;
  }

  std::vector<bool> live(graph.size());
  for (const ValueId output : graph.outputs()) live[output] = true;
  for (ValueId value = graph.size() - 1; value >= 0; --value) {
    const Kind kind = graph[value].kind();
    // A call may draw random numbers or raise, so it runs even if nothing reads its results.
    live[value] =
        live[value] || is_input_memory[value] || kind == Kind::kCall || kind == Kind::kUpdated;
    if (kind == Kind::kItem) live[value] = true;
    for (const SymbolId id : symbols_given_by(graph[value])) {
      if (!graph.symbols().all()[id].hint) live[value] = true;
    }
    if (!live[value]) continue;
    for (const ValueId operand : graph[value].operands) live[operand] = true;
  }
  return rewrite(graph, [&](Graph& into, ValueId old, Node node) {
    return live[old] ? into.add(std::move(node)) : -1;
  });
}

}  // namespace nock::graph
