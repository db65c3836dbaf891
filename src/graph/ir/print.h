#pragma once

#include <ostream>

#include "graph/ir/graph.h"

namespace nock::graph {

/// The shortest decimal form that reads back as exactly `number`.
std::string shortest_digits(double number);

std::ostream& operator<<(std::ostream& out, const Attribute& attribute);
std::ostream& operator<<(std::ostream& out, const Node& node);
/// The text form, which `parse_graph` reads back.
std::ostream& operator<<(std::ostream& out, const Graph& graph);

}  // namespace nock::graph
