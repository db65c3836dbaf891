#include "graph/ir/graph.h"

namespace nock::graph {
namespace {

void for_each_expr(const Attribute::List& attributes,
                   const std::function<void(const Expr&)>& visit) {
  for (const Attribute& attribute : attributes) {
    if (const auto* expr = std::get_if<Expr>(&attribute.value)) visit(*expr);
    if (const auto* list = std::get_if<Attribute::List>(&attribute.value)) {
      for_each_expr(*list, visit);
    }
  }
}

void check_layout(const TensorType& type, bool is_view, Symbols& symbols) {
  if (type.rank() > kMaxRank) {
    fail(ErrorKind::kValue, "has ", type.rank(), " axes, and the limit is ", kMaxRank);
  }
  if (type.strides.size() != type.sizes.size()) fail(ErrorKind::kValue, "needs a stride per axis");
  const auto nonnegative = [&](const Expr& expr) {
    return symbols.require(Expr::apply(Expr::Function::kLessEqual, 0, expr));
  };
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (!nonnegative(type.sizes[axis]) || (!is_view && !nonnegative(type.strides[axis]))) {
      fail(ErrorKind::kValue, type, " has a negative size or stride");
    }
  }
}

}  // namespace

void for_each_expr(const Node& node, const std::function<void(const Expr&)>& visit) {
  for (const Expr& size : node.type.sizes) visit(size);
  for (const Expr& stride : node.type.strides) visit(stride);
  for_each_expr(node.attributes, visit);
}

void Graph::check_exists(ValueId value) const {
  if (value < 0 || value >= size()) fail(ErrorKind::kValue, "%", value, " is not defined");
}

ValueId Graph::add(Node node) {
  if (size() >= kMaxNodes) fail(ErrorKind::kValue, "a graph is limited to ", kMaxNodes, " nodes");
  for (const ValueId operand : node.operands) check_exists(operand);
  try {
    for_each_expr(node, [&](const Expr& expr) { symbols_.is_late(expr); });
    check_layout(node.type, node.kind() == Kind::kView, symbols_);
    node.primitive->shape_rule(*this, node);
  } catch (const Error& error) {
    const auto type_of = [&](ValueId operand) -> auto& { return nodes_[operand].type; };
    fail(error.kind(), node.primitive->name, '(', join(node.operands, ", ", type_of),
         "): ", error.what());
  }
  if (node.kind() == Kind::kInput) inputs_.push_back(size());
  nodes_.push_back(std::move(node));
  return size() - 1;
}

void Graph::add_output(ValueId value) {
  check_exists(value);
  if (!nodes_[value].is_tensor()) fail(ErrorKind::kValue, "output %", value, " is not a tensor");
  outputs_.push_back(value);
}

ValueId Graph::base_of(ValueId value) const {
  return nodes_[value].kind() == Kind::kView ? nodes_[value].operands[0] : value;
}

Expr Graph::offset_of(ValueId value) const {
  return nodes_[value].kind() == Kind::kView ? nodes_[value].attributes[0].as<Expr>() : 0;
}

std::optional<ValueId> Graph::overwritten_by(ValueId value) const {
  const Node& node = nodes_[value];
  if (node.kind() == Kind::kScatter) return base_of(node.operands[0]);
  if (node.kind() == Kind::kUpdated) return base_of(node.operands[1]);
  return std::nullopt;
}

}  // namespace nock::graph
