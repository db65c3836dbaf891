#include "result_recipe.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>

#include "loaded_bridge.h"

namespace nb = nanobind;

namespace nock::python {
namespace {

constexpr std::array<std::string_view, 7> kKindNames = {"output", "input", "constant", "tuple",
                                                        "list",   "dict",  "call"};

nb::object checked(PyObject* created) {
  if (created == nullptr) throw nb::python_error();
  return nb::steal(created);
}

}  // namespace

ResultRecipe::ResultRecipe(nb::handle steps) {
  for (const nb::handle step : steps) {
    const auto* name = std::ranges::find(kKindNames, nb::cast<std::string_view>(step[0]));
    const auto kind = static_cast<Kind>(name - kKindNames.begin());
    steps_.push_back({kind, kind <= Kind::kInput ? nb::cast<std::size_t>(step[1]) : 0, step[1],
                      nb::cast<std::vector<std::size_t>>(step[2])});
  }
}

bool ResultRecipe::returns_inputs() const {
  return std::ranges::count(steps_, Kind::kInput, &Step::kind) > 0;
}

nb::object ResultRecipe::combine(const Step& step, std::span<const nb::object> made) {
  if (step.kind == Kind::kDict) {
    nb::dict pairs;
    for (std::size_t at = 0; at < step.parts.size(); at += 2) {
      pairs[made[step.parts[at]]] = made[step.parts[at + 1]];
    }
    return pairs;
  }
  const auto count = std::ssize(step.parts);
  nb::object items = checked(step.kind == Kind::kList ? PyList_New(count) : PyTuple_New(count));
  PyObject** item = PySequence_Fast_ITEMS(items.ptr());
  for (const std::size_t part : step.parts) *item++ = Py_NewRef(made[part].ptr());
  if (step.kind != Kind::kCall) return items;
  return checked(PyObject_Call(step.payload.ptr(), items.ptr(), nullptr));
}

void ResultRecipe::make(const graph::Executor& executor, std::span<const nb::object> inputs,
                        std::vector<nb::object>& made) const {
  for (const Step& step : steps_) {
    switch (step.kind) {
      case Kind::kOutput:
        made.push_back(checked(bridge().wrap(
            executor.output_memory(step.position), executor.output_layout(step.position),
            step.parts.empty() ? nullptr : made[step.parts[0]].ptr())));
        break;
      case Kind::kInput: made.push_back(inputs[step.position]); break;
      case Kind::kConstant: made.push_back(step.payload); break;
      default: made.push_back(combine(step, made));
    }
  }
}

int ResultRecipe::traverse(visitproc visit, void* arg) const {
  for (const Step& step : steps_) Py_VISIT(step.payload.ptr());
  return 0;
}

}  // namespace nock::python
