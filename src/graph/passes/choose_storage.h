#pragma once

#include <optional>
#include <vector>

#include "graph/ir/graph.h"
#include "graph/shape/view_map.h"

namespace nock::graph {

/// Which values are written to memory. The rest are computed inside the loops that read them.
struct StorageChoice {
  /// For each value, the buffer that holds it, or -1. A buffer is named by the first value in it;
  /// views and later states of that value share it.
  std::vector<ValueId> buffer;
  /// For each view of a value that is not stored, the way to the base's index.
  std::vector<std::optional<ViewMap>> view_map;
};

/// Stores what must have an address, and what would otherwise be computed more than once.
StorageChoice choose_storage(const Graph& graph);

}  // namespace nock::graph
