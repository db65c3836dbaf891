#include "graph/passes/stage.h"

#include <algorithm>
#include <numeric>

#include "graph/passes/loop_nest.h"

namespace nock::graph {
namespace {

/// A stage with one loop for each of `axes` that has other than one element.
Stage loops_over(ValueId value, const Sizes& sizes, const std::vector<int>& axes) {
  Stage stage{{}, std::nullopt, {value, Sizes(sizes.size())}, {}};
  for (const int axis : axes) {
    if (axis >= std::ssize(sizes) || sizes[axis] == 1) continue;
    stage.target.index[axis] = loop_counter(static_cast<int>(stage.lengths.size()));
    stage.lengths.push_back(sizes[axis]);
  }
  return stage;
}

std::vector<int> first_axes(int count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), 0);
  return axes;
}

/// The elements of `operands` that broadcasting puts at `index`.
std::vector<Element> broadcast(const Graph& graph, std::span<const ValueId> operands,
                               const Sizes& index) {
  std::vector<Element> elements;
  for (const ValueId operand : operands) {
    const TensorType& type = graph[operand].type;
    Sizes own(index.end() - type.rank(), index.end());
    for (int axis = 0; axis < type.rank(); ++axis) {
      if (type.sizes[axis] == 1) own[axis] = 0;
    }
    elements.push_back({operand, std::move(own)});
  }
  return elements;
}

Stage reduction_stage(const Graph& graph, ValueId value) {
  const Node& node = graph[value];
  const TensorType& source = graph[node.operands[0]].type;
  const bool is_scan = node.kind() == Kind::kScan;
  const auto is_kept = [&](int axis) {
    return is_scan ? axis != node.attributes[0].as_integer() : node.type.sizes[axis] != 1;
  };
  std::vector<int> axes = axes_in_memory_order(source, graph.symbols());
  const auto inner = std::ranges::stable_partition(axes, is_kept);

  Stage stage = loops_over(value, source.sizes, axes);
  if (!inner.empty()) stage.split = static_cast<int>(axes.size() - inner.size());
  stage.reads = {{node.operands[0], stage.target.index}};
  if (!is_scan) {
    for (const int axis : inner) stage.target.index[axis] = 0;
  }
  return stage;
}

std::vector<Stage> cat_stages(const Graph& graph, ValueId value) {
  const Node& node = graph[value];
  const std::int64_t axis = node.attributes[0].as_integer();
  std::vector<int> axes = axes_in_memory_order(node.type, graph.symbols());
  // An empty piece needs a loop, to run it zero times, even where the whole has one element.
  if (node.type.sizes[axis] == 1) axes.insert(axes.begin(), static_cast<int>(axis));
  std::vector<Stage> stages;
  Expr start = 0;
  for (const ValueId piece : node.operands) {
    const Sizes& sizes = graph[piece].type.sizes;
    Stage& stage = stages.emplace_back(loops_over(value, sizes, axes));
    stage.reads = {{piece, stage.target.index}};
    stage.target.index[axis] = stage.target.index[axis] + start;
    start = start + sizes[axis];
  }
  return stages;
}

Stage scatter_stage(const Graph& graph, const Node& node) {
  const TensorType& target = graph[node.operands[0]].type;
  const int rank = target.rank() - static_cast<int>(node.operands.size() - 2);
  // Where indices repeat, the last write wins, so the loops keep the axes' own order.
  const std::vector<int> axes =
      rank < target.rank() ? first_axes(rank) : axes_in_memory_order(target, graph.symbols());
  Stage stage =
      loops_over(node.operands[0], Sizes(target.sizes.begin(), target.sizes.begin() + rank), axes);
  stage.reads = broadcast(graph, std::span(node.operands).subspan(1), stage.target.index);
  return stage;
}

Stage product_stage(ValueId value, const TensorType& type) {
  Stage stage = loops_over(value, type.sizes, first_axes(type.rank()));
  stage.split = static_cast<int>(stage.lengths.size()) - (type.sizes.back() == 1 ? 0 : 1);
  return stage;
}

}  // namespace

bool is_elementwise(const Node& node) {
  return node.kind() >= Kind::kConstant && node.kind() <= Kind::kGather;
}

std::vector<Element> reads_of(const Graph& graph, const Element& element) {
  const Node& node = graph[element.value];
  return broadcast(graph, std::span(node.operands).subspan(node.kind() == Kind::kGather ? 1 : 0),
                   element.index);
}

std::vector<Stage> stages_of(const Graph& graph, ValueId value) {
  const Node& node = graph[value];
  if (is_elementwise(node)) {
    Stage stage =
        loops_over(value, node.type.sizes, axes_in_memory_order(node.type, graph.symbols()));
    stage.reads = reads_of(graph, stage.target);
    return {std::move(stage)};
  }
  switch (node.kind()) {
    case Kind::kReduction:
    case Kind::kScan: return {reduction_stage(graph, value)};
    case Kind::kCat: return cat_stages(graph, value);
    case Kind::kScatter: return {scatter_stage(graph, node)};
    case Kind::kMatmul: return {product_stage(value, node.type)};
    default: return {};
  }
}

}  // namespace nock::graph
