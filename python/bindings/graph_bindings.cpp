#include "graph_bindings.h"

#include <nanobind/operators.h>
#include <nanobind/stl/complex.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "graph/ir/print.h"
#include "loaded_bridge.h"
#include "op/own_library.h"
#include "tensor/dtype.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace nock::python {
namespace {

using graph::Attribute;
using graph::Expr;
using graph::Graph;
using graph::Sizes;
using graph::ValueId;
using Type = std::tuple<DType, Sizes, Sizes>;

Attribute to_attribute(nb::handle object) {
  if (object.is_none()) return {};
  if (nb::isinstance<nb::bool_>(object)) return {nb::cast<bool>(object)};
  if (nb::isinstance<nb::float_>(object)) return {nb::cast<double>(object)};
  if (nb::isinstance<nb::str>(object)) return {nb::cast<std::string>(object)};
  if (nb::isinstance<DType>(object)) return {nb::cast<DType>(object)};
  if (nb::isinstance<Attribute::Operand>(object)) return {nb::cast<Attribute::Operand>(object)};
  if (PyComplex_Check(object.ptr())) return {nb::cast<std::complex<double>>(object)};
  if (!nb::isinstance<nb::list>(object)) return {nb::cast<Expr>(object)};
  Attribute::List elements;
  for (const nb::handle element : object) elements.push_back(to_attribute(element));
  return {std::move(elements)};
}

const graph::TensorType& type_of(const Graph& graph, ValueId value) {
  if (value < 0 || value >= graph.size()) fail(ErrorKind::kValue, "%", value, " is not defined");
  return graph[value].type;
}

void bind_expr(nb::module_& module) {
  nb::class_<Expr>(module, "Expr")
      .def(nb::init_implicit<std::int64_t>())
      .def_static("apply",
                  [](std::string_view name, const Expr& a, const Expr& b) {
                    const auto function = graph::find_function(name);
                    if (!function) fail(ErrorKind::kValue, "sizes have no function ", name);
                    return Expr::apply(*function, a, b);
                  })
      .def(nb::self + nb::self)
      .def(nb::self - nb::self)  // NOLINT(misc-redundant-expression)
      .def(nb::self * nb::self)
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression)
      .def_prop_ro("constant",
                   [](const Expr& expr) {
                     return expr.is_constant() ? std::optional(expr.constant_term()) : std::nullopt;
                   })
      .def_prop_ro("is_linear",
                   [](const Expr& expr) {
                     return std::ranges::all_of(expr.terms(), [](const Expr::Term& term) {
                       return term.factors.size() == 1 && term.factors[0].operands.empty();
                     });
                   })
      .def("__repr__", concat<Expr>);
}

void bind_builder(nb::module_& module) {
  nb::class_<Graph>(module, "Graph")
      .def(nb::init<>())
      .def(
          "add_symbol",
          [](Graph& graph, std::optional<std::int64_t> minimum, std::optional<std::int64_t> hint) {
            return graph.symbols().add({minimum, hint});
          },
          "minimum"_a.none(), "hint"_a.none())
      .def("require",
           [](Graph& graph, const Expr& condition) {
             if (graph.symbols().require(condition)) return;
             fail(ErrorKind::kValue, "the traced call fails the guard ", condition);
           })
      .def("estimate", [](Graph& graph, const Expr& e) { return graph.symbols().estimate(e); })
      .def("is_late", [](Graph& graph, const Expr& e) { return graph.symbols().is_late(e); })
      .def(
          "add",
          [](Graph& graph, std::string_view name, std::vector<ValueId> operands,
             const nb::list& attributes, const std::optional<Type>& type) {
            return graph.add(
                name, std::move(operands), to_attribute(attributes).as<Attribute::List>(),
                type ? std::make_from_tuple<graph::TensorType>(*type) : graph::TensorType{});
          },
          "name"_a, "operands"_a, "attributes"_a, "type"_a = nb::none())
      .def("type_of",
           [](const Graph& graph, ValueId value) {
             const graph::TensorType& type = type_of(graph, value);
             return Type{type.dtype, type.sizes, type.strides};
           })
      .def("bytes_of",
           [](const Graph& graph, ValueId value) {
             const graph::TensorType& type = type_of(graph, value);
             const Expr count = graph::product_of(type.sizes);
             if (graph.symbols().proves_at_most(1, count)) return type.span_bytes();
             return type.span_bytes() * Expr::apply(Expr::Function::kLess, 0, count);
           })
      .def("add_output", &Graph::add_output)
      .def("__len__", &Graph::size)
      .def("__str__", concat<Graph>)
      .def(
          "compile",
          [](const Graph& graph) {
            const op::OwnLibrary own(bridge());
            return ProgramHandle{compile(graph, {&own, &bridge()})};
          },
          nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace

void bind_graph(nb::module_& module) {
  nb::class_<DType>(module, "DType")
      .def("__init__",
           [](DType* self, std::string_view name) {
             const std::optional<DType> found = find_dtype(name);
             if (!found) fail(ErrorKind::kValue, "there is no type ", name);
             new (self) DType(*found);
           })
      .def_prop_ro("is_native", is_native)
      .def("__str__", name_of);
  nb::class_<Attribute::Operand>(module, "Operand").def(nb::init<int>());
  bind_expr(module);
  bind_builder(module);
  using Self = const ProgramHandle&;
  nb::class_<ProgramHandle>(module, "Program")
      .def_prop_ro("slices", [](Self self) { return self.program->slices.size(); })
      .def_prop_ro("ran_compiler", [](Self self) { return self.program->ran_compiler; })
      .def_prop_ro("fallback_ops", [](Self self) { return fallback_operators(*self.program); })
      .def("__str__", [](Self self) { return describe(*self.program); });
  module.attr("MAX_RANK") = kMaxRank;
}

}  // namespace nock::python
