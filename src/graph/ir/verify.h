#pragma once

#include <vector>

#include "graph/ir/graph.h"

namespace nock::graph {

/// Checks the rules that span nodes; `Graph::add` has checked each node. Throws on the first fault:
/// a symbol used before anything gives its value, a tensor used after it was overwritten, a scatter
/// that reads what it writes, or a result apart from its call.
void verify(const Graph& graph);

/// The symbols that stand alone among a node's sizes and strides, or that it reads from a tensor.
/// The first input, result or item that has a symbol gives its value.
std::vector<SymbolId> symbols_given_by(const Node& node);

}  // namespace nock::graph
