#pragma once

#include <cstdint>

#include "graph/ir/node.h"

/// The shape rules that the table of primitives refers to. A node may arrive with a declared type.
/// A rule checks that against what the operands give, and keeps its strides.
namespace nock::graph::rules {

/// Which element types a primitive takes. Arithmetic is only on the types that it is computed in,
/// so every rounding to a narrow type is a `cast` in the graph.
enum class Types : std::uint8_t { kNative, kNumber, kFloat, kInteger, kBits };

void elementwise(Graph& graph, Node& node, int arity, Types types);

template <int kArity, Types kTypes>
void pointwise(Graph& graph, Node& node) {
  elementwise(graph, node, kArity, kTypes);
}

void input(Graph& graph, Node& node);
void view(Graph& graph, Node& node);
void constant(Graph& graph, Node& node);
void size(Graph& graph, Node& node);
void iota(Graph& graph, Node& node);
void cast(Graph& graph, Node& node);
void select(Graph& graph, Node& node);
void comparison(Graph& graph, Node& node);
void reduction(Graph& graph, Node& node);
void scan(Graph& graph, Node& node);
void cat(Graph& graph, Node& node);
void gather(Graph& graph, Node& node);
void scatter(Graph& graph, Node& node);
void matmul(Graph& graph, Node& node);
void attention(Graph& graph, Node& node);
void call(Graph& graph, Node& node);
void result(Graph& graph, Node& node);
void updated(Graph& graph, Node& node);
void item(Graph& graph, Node& node);

}  // namespace nock::graph::rules
