#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "nock/tensor.h"

namespace nock {

/// One argument of an operator. Tensors are borrowed for the call.
struct Argument {
  using List = std::vector<Argument>;
  std::variant<std::monostate, bool, std::int64_t, double, std::complex<double>, std::string, DType,
               const Tensor*, List>
      value;
};

/// An operator that allocates its own results. Any number of threads may call it at once.
class Operator {
 public:
  virtual ~Operator() = default;

  /// Appends one entry to `results` for each result, with lists flattened. The caller owns a
  /// reference to each storage, even if the call throws. A result that is no tensor has none.
  virtual void call(std::span<const Argument> arguments, std::vector<Tensor>& results) const = 0;
};

class OperatorLibrary {
 public:
  virtual ~OperatorLibrary() = default;

  virtual std::string name() const = 0;
  /// The operator called `name`, such as `aten.topk.default`, or null if there is none.
  virtual std::unique_ptr<Operator> find(const std::string& name) const = 0;
};

}  // namespace nock
