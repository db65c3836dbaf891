#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "graph/passes/loop_nest.h"

namespace nock::graph {

/// The name of a native type in generated code.
std::string_view code_name(DType dtype);
/// A literal with exactly this value.
std::string float_literal(double value);

/// A kernel's buffers and symbols. They are named in order of first use, so kernels that do the
/// same to different tensors come out as the same text.
class KernelOperands {
 public:
  /// The address of an element. A constant part of `offset` becomes an operand too.
  std::string address(ValueId buffer, DType dtype, const Expr& offset);
  /// Loop counters become `i0`, `i1` and so on, and checked indices the names of their terms.
  std::string formula(const Expr& expr);

  /// Defines every name given out so far, in a scope that has `call`.
  const std::vector<std::string>& declarations() const { return declarations_; }
  /// What `Call::operands` must hold.
  const std::vector<std::int32_t>& table() const { return table_; }

 private:
  std::string declare(std::int32_t id, DType dtype, std::int32_t start = 0);

  std::map<std::tuple<std::int32_t, DType, std::int32_t>, std::string> names_;
  std::vector<std::string> declarations_;
  std::vector<std::int32_t> table_;
};

/// Indented lines of C++.
class Code {
 public:
  template <class... Parts>
  void line(const Parts&... parts) {
    lines_.push_back(concat(std::string(2 * closers_.size(), ' '), parts...));
  }

  /// Starts a block, which `close` will end with `closer`.
  void open(const std::string& header, std::string closer = "}") {
    line(header, " {");
    closers_.push_back(std::move(closer));
  }

  void close() {
    const std::string closer = std::move(closers_.back());
    closers_.pop_back();
    line(closer);
  }

  /// Ends blocks until `depth` are left.
  void close_to(std::size_t depth) {
    while (closers_.size() > depth) close();
  }

  /// Adds the operands' declarations, and then `body`.
  void add_scope(const KernelOperands& operands, const Code& body) {
    for (const std::string& declaration : operands.declarations()) line(declaration);
    for (const std::string& text : body.lines_) line(text);
  }

  std::size_t depth() const { return closers_.size(); }
  std::string text() const { return join(lines_, "\n") + "\n"; }

 private:
  std::vector<std::string> lines_;
  std::vector<std::string> closers_;
};

/// Defines the counters of the loops with these lengths from `flat`, which counts through them all.
void split_counter(Code& code, KernelOperands& operands, const std::string& flat,
                   std::span<const Expr> lengths);

}  // namespace nock::graph
