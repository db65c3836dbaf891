#pragma once

#include <string_view>

#include "graph/ir/graph.h"

namespace nock::graph {

/// Reads and verifies the text form. Types that the operands decide may be left out.
/// Errors give the line.
Graph parse_graph(std::string_view text);

}  // namespace nock::graph
