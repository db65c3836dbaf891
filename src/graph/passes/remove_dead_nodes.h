#pragma once

#include "graph/ir/graph.h"

namespace nock::graph {

/// Drops what reaches neither an output, an operator, a late symbol nor a write to an input.
Graph remove_dead_nodes(const Graph& graph);

}  // namespace nock::graph
