#pragma once

#include "graph/passes/schedule.h"

namespace nock::graph {

/// Turns a graph into kernels. Each stored value's loops join the last kernel that they depend on
/// if they fit its loops, and a value that only its own kernel reads is then never written.
Schedule fuse(Graph graph);

}  // namespace nock::graph
