#pragma once

#include "graph/passes/choose_storage.h"
#include "graph/passes/loop_nest.h"
#include "graph/passes/stage.h"

namespace nock::graph {

/// The loops of one stage of `value`, with every value that is not stored computed in the body.
LoopNest lower_to_loops(const Graph& graph, const StorageChoice& storage, ValueId value,
                        const Stage& stage);

}  // namespace nock::graph
