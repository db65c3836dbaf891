#include "variant.h"

#include <nanobind/stl/vector.h>

#include "graph_bindings.h"
#include "loaded_bridge.h"

namespace nb = nanobind;

namespace nock::python {

Variant::Variant(nb::object traced, const Arguments& arguments, const Variant* parent)
    : traced_(std::move(traced)),
      number_(nb::cast<std::int64_t>(traced_.attr("number"))),
      parent_(parent != nullptr ? parent->number() : -1),
      ends_at_branch_(!traced_.attr("branch").is_none()),
      structure_(arguments.structure()),
      objects_(arguments.objects()),
      program_(nb::cast<const ProgramHandle&>(traced_.attr("program")).program),
      guard_(nb::cast<StateGuard*>(traced_.attr("guard"))),
      weight_words_(nb::cast<std::vector<std::int64_t>>(traced_.attr("weight_words"))),
      recipe_(traced_.attr("recipe")),
      result_step_(nb::cast<std::size_t>(traced_.attr("result_step"))),
      needs_input_objects_(recipe_.returns_inputs() || !program_->written_inputs.empty()) {
  for (const nb::object& tensor : arguments.tensors())
    objects_.push_back(nb::borrow(tensor.type()));
}

bool Variant::bind_state(Arguments& arguments, std::string* why) {
  if (!guard_->holds()) {
    if (why != nullptr) *why = guard_->failure();
    return false;
  }
  const std::size_t first = arguments.count();
  arguments.memory().resize(first + weights().size());
  const std::size_t matched =
      bridge().match(weights(), weight_words_.data(), arguments.memory().data() + first);
  if (matched == weights().size()) return true;
  if (why != nullptr) {
    const graph::Graph& graph = program_->graph();
    const graph::Node& input = graph[graph.inputs()[first + matched]];
    *why = concat(input.label(), ", which was ", input.type,
                  ", changed its type, sizes, strides, device or requires_grad");
  }
  return false;
}

nb::object Variant::finish(std::span<const nb::object> made) {
  if (guard_->has_writes()) guard_->replay(made.back().ptr());
  return made[result_step_];
}

int Variant::traverse(visitproc visit, void* arg) const {
  Py_VISIT(traced_.ptr());
  for (const nb::object& object : objects_) Py_VISIT(object.ptr());
  return recipe_.traverse(visit, arg);
}

}  // namespace nock::python
