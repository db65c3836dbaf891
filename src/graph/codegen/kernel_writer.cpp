#include "graph/codegen/kernel_writer.h"

#include <cmath>
#include <utility>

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

std::string KernelOperands::declare(std::int32_t id, DType dtype, std::int32_t start) {
  const auto [entry, is_new] = names_.try_emplace({id, dtype, start});
  std::string& name = entry->second;
  if (!is_new) return name;
  const std::size_t position = table_.size();
  table_.push_back(id);
  if (dtype == DType{}) {
    name = concat('n', position);
    declarations_.push_back(concat("const i64 ", name, " = symbol(call, ", position, ");"));
    return name;
  }
  name = concat('p', position);
  std::string value = concat("address<", code_name(dtype), ">(call, ", position, ')');
  if (start != 0) {
    value += concat(" + call.operands[", table_.size(), ']');
    table_.push_back(start);
  }
  declarations_.push_back(concat("auto* const ", name, " = ", value, ';'));
  return name;
}

std::string KernelOperands::address(ValueId buffer, DType dtype, const Expr& offset) {
  const std::int64_t constant = offset.constant_term();
  const auto start =
      static_cast<std::int32_t>(std::in_range<std::int32_t>(constant) ? constant : 0);
  const std::string pointer = declare(buffer, dtype, start);
  return offset == start ? pointer : concat(pointer, " + (", formula(offset - start), ')');
}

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
