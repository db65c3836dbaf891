#include "graph/ir/print.h"

#include <array>
#include <charconv>
#include <iomanip>

#include "tensor/dtype.h"

namespace nock::graph {
namespace {

struct AttributePrinter {
  std::ostream& out;

  void operator()(std::monostate /*none*/) const { out << "none"; }
  void operator()(bool flag) const { out << (flag ? "true" : "false"); }
  void operator()(const Expr& expr) const { out << expr; }
  void operator()(const std::string& text) const { out << std::quoted(text); }
  void operator()(DType dtype) const { out << dtype; }
  void operator()(Attribute::Operand operand) const { out << '$' << operand.index; }
  void operator()(const Attribute::List& list) const { out << '[' << join(list, ", ") << ']'; }

  void operator()(double number) const { out << "float(" << shortest_digits(number) << ')'; }
  void operator()(std::complex<double> number) const {
    out << "complex(" << shortest_digits(number.real()) << ", " << shortest_digits(number.imag())
        << ')';
  }
};

std::string reference(ValueId value) { return concat('%', value); }

}  // namespace

std::string shortest_digits(double number) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.begin(), text.end(), number).ptr};
}

std::ostream& operator<<(std::ostream& out, const Attribute& attribute) {
  std::visit(AttributePrinter{out}, attribute.value);
  return out;
}

std::ostream& operator<<(std::ostream& out, const Node& node) {
  out << node.primitive->name << '(' << join(node.operands, ", ", reference);
  if (!node.operands.empty() && !node.attributes.empty()) out << ", ";
  out << join(node.attributes, ", ") << ')';
  if (node.is_tensor()) out << " : " << node.type;
  return out;
}

std::ostream& operator<<(std::ostream& out, const Graph& graph) {
  for (int id = 0; const Symbol& symbol : graph.symbols().all()) {
    out << "symbol s" << id++;
    if (symbol.minimum) out << " minimum " << *symbol.minimum;
    if (symbol.hint) out << " hint " << *symbol.hint;
    out << '\n';
  }
  for (const Expr& guard : graph.symbols().guards()) out << "guard " << guard << '\n';
  for (ValueId value = 0; value < graph.size(); ++value) {
    out << reference(value) << " = " << graph[value] << '\n';
  }
  return out << "return(" << join(graph.outputs(), ", ", reference) << ")\n";
}

}  // namespace nock::graph
