#include "graph/codegen/kernel_writer.h"

#include <cmath>

#include "graph/ir/print.h"
#include "tensor/dtype.h"

namespace nock::graph {

std::string_view code_name(DType dtype) { return dtype == kBool ? "boolean" : name_of(dtype); }

std::string float_literal(double value) {
  const char* sign = std::signbit(value) ? "-" : "";
  if (std::isnan(value)) return concat(sign, "__builtin_nan(\"\")");
  if (std::isinf(value)) return concat(sign, "__builtin_inf()");
  const std::string digits = shortest_digits(value);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

std::string KernelOperands::declare(std::int32_t id, DType dtype) {
  const auto [entry, is_new] = names_.try_emplace({id, dtype});
  if (is_new) {
    const bool is_symbol = dtype == DType{};
    const std::size_t position = table_.size();
    entry->second = concat(is_symbol ? 'n' : 'p', position);
    declarations_.push_back(
        is_symbol ? concat("const i64 ", entry->second, " = symbol(call, ", position, ");")
                  : concat("auto* const ", entry->second, " = address<", code_name(dtype),
                           ">(call, ", position, ");"));
    table_.push_back(id);
  }
  return entry->second;
}

std::string KernelOperands::pointer(ValueId buffer, DType dtype) { return declare(buffer, dtype); }

std::string KernelOperands::formula(const Expr& expr) {
  return expr.to_string([&](SymbolId id) {
    if (id >= kFirstCheckedIndex) return concat('t', id - kFirstCheckedIndex);
    return id >= kFirstLoop ? concat('i', id - kFirstLoop) : declare(id, DType{});
  });
}

void split_counter(Code& code, KernelOperands& operands, const std::string& flat,
                   std::span<const Expr> lengths) {
  const Sizes strides = contiguous_strides(lengths);
  const auto grouped = [&](const Expr& expr) {
    const std::string text = operands.formula(expr);
    return expr.is_constant() || expr.as_symbol() ? text : concat('(', text, ')');
  };
  for (std::size_t loop = 0; loop < lengths.size(); ++loop) {
    std::string counter = flat;
    if (strides[loop] != 1) counter += " / " + grouped(strides[loop]);
    if (loop > 0) counter += " % " + grouped(lengths[loop]);
    code.line("const i64 i", loop, " = ", counter, ';');
  }
}

}  // namespace nock::graph
