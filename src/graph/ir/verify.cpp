#include "graph/ir/verify.h"

#include <algorithm>

namespace nock::graph {
namespace {

template <class... Parts>
[[noreturn]] void reject(const Graph& graph, ValueId value, const Parts&... parts) {
  fail(ErrorKind::kValue, '%', value, " (", graph[value].primitive->name, ") ", parts...);
}

void verify_symbols(const Graph& graph) {
  std::vector<bool> known(graph.symbols().all().size());
  const auto learn = [&](ValueId value) {
    for (const SymbolId id : symbols_given_by(graph[value])) {
      if (graph.symbols().is_late(Expr::symbol(id)) == (graph[value].kind() != Kind::kInput)) {
        known[id] = true;
      }
    }
  };
  std::ranges::for_each(graph.inputs(), learn);
  for (ValueId value = 0; value < graph.size(); ++value) {
    learn(value);
    if (graph[value].kind() == Kind::kCall) {
      // One result's size may be given by another's.
      for (ValueId next = value + 1; next < graph.size() && graph[next].kind() == Kind::kResult;) {
        learn(next++);
      }
    }
    for_each_expr(graph[value], [&](const Expr& expr) {
      expr.for_each_symbol([&](SymbolId id) {
        if (!known[id]) reject(graph, value, "uses s", id, " before anything gives its value");
      });
    });
  }
  for (const Expr& guard : graph.symbols().guards()) {
    guard.for_each_symbol([&](SymbolId id) {
      if (!known[id]) fail(ErrorKind::kValue, "nothing gives s", id, " in the guard ", guard);
    });
  }
}

void verify_writes(const Graph& graph) {
  std::vector<bool> overwritten(graph.size());
  for (ValueId value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    for (const ValueId operand : node.operands) {
      if (overwritten[graph.base_of(operand)]) {
        reject(graph, value, "uses %", operand, " after it was overwritten");
      }
    }
    const std::optional<ValueId> base = graph.overwritten_by(value);
    if (!base) continue;
    overwritten[*base] = true;
    const auto reads_base = [&](ValueId operand) { return graph.base_of(operand) == base; };
    if (node.kind() == Kind::kScatter && std::ranges::count_if(node.operands, reads_base) > 1) {
      reject(graph, value, "reads the tensor that it writes; copy it first");
    }
  }
  for (const ValueId output : graph.outputs()) {
    if (overwritten[graph.base_of(output)]) reject(graph, output, "is returned but overwritten");
  }
}

void verify_calls(const Graph& graph) {
  ValueId open_call = -1;
  for (ValueId value = 0; value < graph.size(); ++value) {
    const Kind kind = graph[value].kind();
    if (kind != Kind::kResult && kind != Kind::kUpdated) {
      open_call = kind == Kind::kCall ? value : -1;
    } else if (graph[value].operands[0] != open_call) {
      reject(graph, value, "must come right after its call");
    }
  }
}

}  // namespace

std::vector<SymbolId> symbols_given_by(const Node& node) {
  std::vector<SymbolId> given;
  if (node.kind() == Kind::kInput || node.kind() == Kind::kResult || node.kind() == Kind::kItem) {
    for_each_expr(node, [&](const Expr& expr) {
      if (const auto symbol = expr.as_symbol()) given.push_back(*symbol);
    });
  }
  return given;
}

void verify(const Graph& graph) {
  verify_calls(graph);
  verify_symbols(graph);
  verify_writes(graph);
}

}  // namespace nock::graph
