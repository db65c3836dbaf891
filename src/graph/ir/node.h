#pragma once

#include <complex>
#include <string>
#include <variant>
#include <vector>

#include "base/error.h"
#include "graph/ir/primitive.h"
#include "graph/shape/tensor_type.h"

namespace nock::graph {

/// The position of a node in its graph, which also names the node's value.
using ValueId = int;

/// What a node knows before the run: axes, constants, or the arguments of an operator.
struct Attribute {
  using List = std::vector<Attribute>;
  /// Stands for one of the node's operands, among an operator's arguments.
  struct Operand {
    int index;
  };

  std::variant<std::monostate, bool, Expr, double, std::complex<double>, std::string, DType,
               Operand, List>
      value;

  template <class T>
  const T& as() const {
    if (const T* held = std::get_if<T>(&value)) return *held;
    fail(ErrorKind::kValue, "an attribute has the wrong type");
  }

  std::int64_t as_integer() const {
    if (!as<Expr>().is_constant()) fail(ErrorKind::kValue, as<Expr>(), " must be a constant");
    return as<Expr>().constant_term();
  }
};

struct Node {
  const Primitive* primitive;
  std::vector<ValueId> operands;
  std::vector<Attribute> attributes;
  /// No dtype for `call` and `item`, which are not tensors.
  TensorType type;

  Kind kind() const { return primitive->kind; }
  /// The name of an input, or of the operator that a call calls.
  const std::string& label() const { return attributes[0].as<std::string>(); }
  bool is_tensor() const { return type.dtype != DType{}; }
};

}  // namespace nock::graph
