#include "graph/ir/shape_rules.h"

#include <algorithm>
#include <limits>

#include "graph/ir/graph.h"
#include "tensor/dtype.h"

namespace nock::graph::rules {
namespace {

using Function = Expr::Function;

constexpr int kAny = std::numeric_limits<int>::max();

template <class... Parts>
void expect(bool holds, const Parts&... otherwise) {
  if (!holds) fail(ErrorKind::kValue, otherwise...);
}

bool is_among(DType dtype, Types types) {
  const bool is_integer = dtype == kI32 || dtype == kI64;
  const bool is_float = dtype == kF32 || dtype == kF64;
  switch (types) {
    case Types::kNative: return is_native(dtype);
    case Types::kNumber: return is_integer || is_float;
    case Types::kFloat: return is_float;
    case Types::kInteger: return is_integer;
    default: return is_integer || dtype == kBool;
  }
}

/// A node under inspection.
class Check {
 public:
  Check(Graph& graph, Node& node, int least_operands, int most_operands, int attributes)
      : graph_(graph), node_(node) {
    expect(count() >= least_operands && count() <= most_operands, "wrong number of operands");
    expect(std::ssize(node.attributes) == attributes, "needs ", attributes, " attributes");
  }

  int count() const { return static_cast<int>(node_.operands.size()); }

  const TensorType& operator[](int operand) const {
    const Node& source = graph_[node_.operands[operand]];
    expect(source.is_tensor(), "operand ", operand, " is not a tensor");
    return source.type;
  }

  /// The one type of operands `first` up to `end`.
  DType common_type(int first, int end, Types types) const {
    const DType dtype = (*this)[first].dtype;
    expect(is_among(dtype, types), "does not take ", dtype);
    for (int operand = first; operand < end; ++operand) {
      expect((*this)[operand].dtype == dtype, "operands must have one type");
    }
    return dtype;
  }

  void equal(std::span<const Expr> a, std::span<const Expr> b) const {
    const auto same = [&](auto& x, auto& y) { return graph_.symbols().require_equal(x, y); };
    if (std::ranges::equal(a, b, same)) return;
    fail(ErrorKind::kValue, "sizes [", join(a, ", "), "] and [", join(b, ", "), "] must be equal");
  }

  /// The broadcast of `sizes` and operands from `first` on. Only a constant 1 is stretched.
  Sizes broadcast(int first, Sizes sizes = {}) const {
    for (int operand = first; operand < count(); ++operand) {
      Sizes other = (*this)[operand].sizes;
      if (other.size() > sizes.size()) std::swap(other, sizes);
      auto size = sizes.end() - std::ssize(other);
      for (const Expr& wanted : other) {
        if (*size == 1) *size = wanted;
        if (wanted != 1) equal({&*size, 1}, {&wanted, 1});
        ++size;
      }
    }
    return sizes;
  }

  int axis(const Attribute& attribute) const {
    const std::int64_t axis = attribute.as_integer();
    expect(axis >= 0 && axis < (*this)[0].rank(), "there is no axis ", axis);
    return static_cast<int>(axis);
  }

  /// Checks the indices of a gather or scatter, from operand `first` on. Each picks along one of
  /// the last axes of operand 0. Returns the sizes of its other axes.
  Sizes indexed_sizes(int first) const {
    const int rank = (*this)[0].rank() - (count() - first);
    expect(rank >= 0, "has more indices than axes");
    if (first < count()) expect(common_type(first, count(), Types::kInteger) == kI64, "needs i64");
    node_.attributes[0].as<bool>();
    const Sizes sizes((*this)[0].sizes.begin(), (*this)[0].sizes.begin() + rank);
    equal(broadcast(1, sizes), sizes);
    return sizes;
  }

  void declared() const { expect(node_.is_tensor(), "needs a declared type"); }

  void gives(DType dtype, const Sizes& sizes) const {
    if (!node_.is_tensor()) node_.type = {dtype, sizes, contiguous_strides(sizes)};
    expect(node_.type.dtype == dtype, "gives ", dtype, ", not ", node_.type.dtype);
    equal(node_.type.sizes, sizes);
  }

  /// The node is a later state of the tensor that operand `operand` views.
  void updates(int operand) const {
    const TensorType& base = graph_[graph_.base_of(node_.operands[operand])].type;
    expect(!node_.is_tensor() || node_.type == base, "must keep the type ", base);
    node_.type = base;
  }

  void follows_call() const {
    expect(graph_[node_.operands[0]].kind() == Kind::kCall, "operand 0 must be a call");
  }

 private:
  Graph& graph_;
  Node& node_;
};

/// The guard that keeps a view inside its base.
Expr view_fits(const TensorType& view, const Expr& offset, const TensorType& base,
               const Symbols& symbols) {
  Expr lowest = offset;
  Expr highest = offset;
  for (int axis = 0; axis < view.rank(); ++axis) {
    const Expr& stride = view.strides[axis];
    const Expr reach = (view.sizes[axis] - 1) * stride;
    const bool forward = symbols.proves_at_most(0, stride);
    const bool backward = !forward && symbols.proves_at_most(stride, 0);
    if (!forward) lowest = lowest + (backward ? reach : Expr::apply(Function::kMin, reach, 0));
    if (!backward) highest = highest + (forward ? reach : Expr::apply(Function::kMax, reach, 0));
  }
  const auto at_most = [&](const Expr& a, const Expr& b) {
    return symbols.proves_at_most(a, b) ? 1 : Expr::apply(Function::kLessEqual, a, b);
  };
  const Expr fits = at_most(0, lowest) * at_most(1, product_of(base.sizes)) *
                    at_most((highest + 1) * view.dtype.bytes(), base.span_bytes());
  if (fits == 1) return 1;
  return Expr::apply(Function::kMax, fits,
                     Expr::apply(Function::kEqual, product_of(view.sizes), 0));
}

void check_operand_references(const Attribute& attribute, const Check& check) {
  if (const auto* list = std::get_if<Attribute::List>(&attribute.value)) {
    for (const Attribute& element : *list) check_operand_references(element, check);
  } else if (const auto* operand = std::get_if<Attribute::Operand>(&attribute.value)) {
    expect(operand->index >= 0 && operand->index < check.count(), "no operand ", operand->index);
  }
}

}  // namespace

void input(Graph& graph, Node& node) {
  Check(graph, node, 0, 0, 1).declared();
  node.label();
}

void view(Graph& graph, Node& node) {
  const Check check(graph, node, 1, 1, 1);
  check.declared();
  expect(graph[node.operands[0]].kind() != Kind::kView, "must be taken of a base, not of a view");
  const Expr fits = view_fits(node.type, node.attributes[0].as<Expr>(), check[0], graph.symbols());
  expect(graph.symbols().require(fits), node.type, " reaches outside its base");
}

void constant(Graph& graph, Node& node) {
  Check(graph, node, 0, 0, 1).declared();
  const DType dtype = node.type.dtype;
  expect(is_native(dtype) && compute_type(dtype) == dtype, "cannot be ", dtype);
  if (is_floating(dtype)) {
    node.attributes[0].as<double>();
  } else {
    node.attributes[0].as_integer();
  }
}

void size(Graph& graph, Node& node) {
  Check(graph, node, 0, 0, 1).gives(kI64, {});
  node.attributes[0].as<Expr>();
}

void iota(Graph& graph, Node& node) {
  const Check check(graph, node, 0, 0, 1);
  check.gives(kI64, {node.attributes[0].as<Expr>()});
}

void elementwise(Graph& graph, Node& node, int arity, Types types) {
  const Check check(graph, node, arity, arity, 0);
  check.gives(check.common_type(0, arity, types), check.broadcast(0));
}

void cast(Graph& graph, Node& node) {
  const Check check(graph, node, 1, 1, 1);
  const DType to = node.attributes[0].as<DType>();
  check.common_type(0, 1, Types::kNative);
  expect(is_native(to), "cannot give ", to);
  check.gives(to, check[0].sizes);
}

void select(Graph& graph, Node& node) {
  const Check check(graph, node, 3, 3, 0);
  expect(check[0].dtype == kBool, "needs a bool condition");
  check.gives(check.common_type(1, 3, Types::kNative), check.broadcast(0));
}

void comparison(Graph& graph, Node& node) {
  const Check check(graph, node, 2, 2, 0);
  check.common_type(0, 2, Types::kNumber);
  check.gives(kBool, check.broadcast(0));
}

void reduction(Graph& graph, Node& node) {
  const Check check(graph, node, 1, 1, 1);
  Sizes sizes = check[0].sizes;
  for (const Attribute& axis : node.attributes[0].as<Attribute::List>()) {
    sizes[check.axis(axis)] = 1;
  }
  check.gives(check.common_type(0, 1, Types::kNumber), sizes);
}

void scan(Graph& graph, Node& node) {
  const Check check(graph, node, 1, 1, 1);
  check.axis(node.attributes[0]);
  check.gives(check.common_type(0, 1, Types::kNumber), check[0].sizes);
}

void cat(Graph& graph, Node& node) {
  const Check check(graph, node, 1, kAny, 1);
  const int axis = check.axis(node.attributes[0]);
  Sizes sizes = check[0].sizes;
  for (int operand = 1; operand < check.count(); ++operand) {
    Sizes piece = check[operand].sizes;
    expect(piece.size() == sizes.size(), "operands must have one rank");
    piece[axis] = sizes[axis] = sizes[axis] + piece[axis];
    check.equal(sizes, piece);
  }
  check.gives(check.common_type(0, check.count(), Types::kNative), sizes);
}

void gather(Graph& graph, Node& node) {
  const Check check(graph, node, 2, kAny, 1);
  check.gives(check.common_type(0, 1, Types::kNative), check.indexed_sizes(1));
}

void scatter(Graph& graph, Node& node) {
  const Check check(graph, node, 2, kAny, 2);
  const bool accumulates = node.attributes[1].as<bool>();
  check.common_type(0, 2, accumulates ? Types::kNumber : Types::kNative);
  check.indexed_sizes(2);
  check.updates(0);
}

void matmul(Graph& graph, Node& node) {
  const Check check(graph, node, 2, 2, 0);
  const DType dtype = compute_type(check[0].dtype);
  expect(is_floating(dtype) && compute_type(check[1].dtype) == dtype, "needs alike float types");
  expect(check[0].rank() >= 2, "needs matrices");
  Sizes sizes = check[0].sizes;
  Sizes right = sizes;
  right.end()[-2] = sizes.back();
  sizes.back() = right.back() = check[1].rank() > 0 ? check[1].sizes.back() : 0;
  check.equal(check[1].sizes, right);
  check.gives(dtype, sizes);
}

void attention(Graph& graph, Node& node) {
  const Check check(graph, node, 3, 4, 2);
  node.attributes[0].as<double>();
  node.attributes[1].as<bool>();
  const DType dtype = check.common_type(0, 3, Types::kNative);
  const int rank = check[0].rank();
  expect(is_floating(dtype), "does not take ", dtype);
  expect(rank >= 2 && check[2].rank() == rank, "needs matrices");
  const Expr& queries = check[0].sizes[rank - 2];
  const Expr& keys = check[2].sizes[rank - 2];
  const auto batch_of = [&](const Expr& rows, const Expr& columns) {
    Sizes sizes = check[0].sizes;
    sizes[rank - 2] = rows;
    sizes[rank - 1] = columns;
    return sizes;
  };
  check.equal(check[1].sizes, batch_of(keys, check[0].sizes.back()));
  check.equal(check[2].sizes, batch_of(keys, check[2].sizes.back()));
  if (check.count() == 4) {
    const DType mask = check[3].dtype;
    expect(mask == kBool || compute_type(mask) == compute_type(dtype), "cannot mask with ", mask);
    check.equal(check[3].sizes, batch_of(queries, keys));
  }
  check.gives(dtype, batch_of(queries, check[2].sizes.back()));
  expect(node.type.sizes.back() == 1 || node.type.strides.back() == 1, "needs contiguous rows");
}

void call(Graph& graph, Node& node) {
  const Check check(graph, node, 0, kAny, 2);
  expect(!node.is_tensor(), "has no type; its results do");
  for (int operand = 0; operand < check.count(); ++operand) check[operand];
  node.label();
  node.attributes[1].as<Attribute::List>();
  check_operand_references(node.attributes[1], check);
}

void result(Graph& graph, Node& node) {
  const Check check(graph, node, 1, 1, 1);
  check.declared();
  check.follows_call();
  expect(node.attributes[0].as_integer() >= 0, "needs a position");
}

void updated(Graph& graph, Node& node) {
  const Check check(graph, node, 2, 2, 0);
  check.follows_call();
  check.updates(1);
}

void item(Graph& graph, Node& node) {
  const Check check(graph, node, 1, 1, 1);
  expect(!node.is_tensor(), "has no type");
  expect(check[0].dtype == kI64 && product_of(check[0].sizes) == 1, "needs one i64");
  const Expr& symbol = node.attributes[0].as<Expr>();
  expect(symbol.as_symbol() && graph.symbols().is_late(symbol), "must name a late symbol");
}

}  // namespace nock::graph::rules
