#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "graph/ir/node.h"

namespace nock::graph {

inline constexpr int kMaxNodes = 1'000'000;

/// A straight-line program on tensors. A node uses only nodes before it.
class Graph {
 public:
  explicit Graph(Symbols symbols = {}) : symbols_(std::move(symbols)) {}

  /// Checks and appends a node. Without a declared type, it gets the contiguous one that its
  /// operands give.
  ValueId add(Node node);
  ValueId add(std::string_view name, std::vector<ValueId> operands,
              std::vector<Attribute> attributes = {}, TensorType declared = {}) {
    return add({&primitive(name), std::move(operands), std::move(attributes), std::move(declared)});
  }
  void add_output(ValueId value);

  const Node& operator[](ValueId value) const { return nodes_[value]; }
  int size() const { return static_cast<int>(nodes_.size()); }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }
  Symbols& symbols() { return symbols_; }
  const Symbols& symbols() const { return symbols_; }

  /// What a view is taken of. Any other value is its own base.
  ValueId base_of(ValueId value) const;
  /// Where a value starts in its base, in its own elements.
  Expr offset_of(ValueId value) const;
  /// The base that `value` changes in place, if it does. Later nodes may not use that base.
  std::optional<ValueId> overwritten_by(ValueId value) const;

 private:
  void check_exists(ValueId value) const;

  Symbols symbols_;
  std::vector<Node> nodes_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
};

/// Calls `visit` on each symbolic size in the node's type and attributes.
void for_each_expr(const Node& node, const std::function<void(const Expr&)>& visit);

}  // namespace nock::graph
