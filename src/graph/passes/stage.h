#pragma once

#include <optional>
#include <vector>

#include "graph/ir/graph.h"

namespace nock::graph {

/// One element of a value, at an index written in loop counters.
struct Element {
  ValueId value;
  Sizes index;
  auto operator<=>(const Element&) const = default;
};

/// The loops that write a stored value, or one piece of it.
struct Stage {
  Sizes lengths;
  std::optional<int> split;
  /// The element that an iteration writes. A scatter's indices add to it.
  Element target;
  /// The elements that an iteration reads.
  std::vector<Element> reads;
};

/// Whether an element of the node can be computed on its own, wherever it is needed.
bool is_elementwise(const Node& node);

/// What `element` of an elementwise node is computed from. A gather's source is not among them.
std::vector<Element> reads_of(const Graph& graph, const Element& element);

/// The stages that store `value`. None for what loops do not compute.
std::vector<Stage> stages_of(const Graph& graph, ValueId value);

}  // namespace nock::graph
