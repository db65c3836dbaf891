#pragma once

#include "graph/ir/graph.h"

namespace nock::graph {

/// Computes equal nodes once, as with a mask that every layer builds anew. Tensors that are
/// returned or overwritten stay apart.
Graph share_equal_nodes(const Graph& graph);

}  // namespace nock::graph
