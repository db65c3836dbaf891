#include "graph/passes/share_equal_nodes.h"

#include <string>
#include <unordered_map>

#include "graph/ir/print.h"
#include "graph/passes/rewrite.h"

namespace nock::graph {

Graph share_equal_nodes(const Graph& graph) {
  std::vector<bool> is_distinct(graph.size());
  for (const ValueId output : graph.outputs()) is_distinct[graph.base_of(output)] = true;
  for (ValueId value = 0; value < graph.size(); ++value) {
    if (const auto base = graph.overwritten_by(value)) is_distinct[*base] = true;
    const Kind kind = graph[value].kind();
    if (kind == Kind::kInput || kind == Kind::kCall) is_distinct[value] = true;
  }

  std::unordered_map<std::string, ValueId> seen;
  return rewrite(graph, [&](Graph& into, ValueId old, Node node) {
    if (is_distinct[old]) return into.add(std::move(node));
    const auto [entry, is_new] = seen.try_emplace(concat(node));
    if (is_new) entry->second = into.add(std::move(node));
    return entry->second;
  });
}

}  // namespace nock::graph
