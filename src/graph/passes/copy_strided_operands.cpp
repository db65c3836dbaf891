#include "graph/passes/copy_strided_operands.h"

#include <algorithm>

#include "graph/passes/rewrite.h"

namespace nock::graph {
namespace {

bool is_contiguous_along(const TensorType& type, int from_end) {
  return type.sizes.end()[-from_end] == 1 || type.strides.end()[-from_end] == 1;
}

/// A copy with contiguous rows. An operand that is broadcast over a batch stays so.
ValueId copy_with_contiguous_rows(Graph& graph, ValueId value) {
  TensorType whole = graph[value].type;
  TensorType distinct = whole;
  for (int axis = 0; axis < whole.rank() - 1; ++axis) {
    // A size that may be 0 cannot be narrowed to 1.
    if (whole.strides[axis] == 0 && graph.symbols().proves_at_most(1, whole.sizes[axis])) {
      distinct.sizes[axis] = 1;
    }
  }
  const ValueId part =
      graph.add("view", {graph.base_of(value)}, {{graph.offset_of(value)}}, distinct);
  const ValueId copy = graph.add("copy", {part});
  for (int axis = 0; axis < whole.rank(); ++axis) {
    whole.strides[axis] = distinct.sizes[axis] == 1 ? 0 : graph[copy].type.strides[axis];
  }
  return graph.add("view", {copy}, {{Expr(0)}}, whole);
}

}  // namespace

Graph copy_strided_operands(const Graph& graph) {
  return rewrite(graph, [](Graph& into, ValueId /*old*/, Node node) {
    const bool is_matmul = node.kind() == Kind::kMatmul;
    if (is_matmul || node.kind() == Kind::kAttention) {
      for (int position = 0; ValueId& operand : node.operands) {
        const bool either_axis_serves = is_matmul && position++ == 1;
        if (!is_contiguous_along(into[operand].type, 1) &&
            !(either_axis_serves && is_contiguous_along(into[operand].type, 2))) {
          operand = copy_with_contiguous_rows(into, operand);
        }
      }
    }
    return into.add(std::move(node));
  });
}

}  // namespace nock::graph
