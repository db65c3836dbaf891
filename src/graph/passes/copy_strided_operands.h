#pragma once

#include "graph/ir/graph.h"

namespace nock::graph {

/// Products and attention read whole vectors, so they need one axis of each matrix contiguous.
/// Inserts a copy of each operand that is not so.
Graph copy_strided_operands(const Graph& graph);

}  // namespace nock::graph
