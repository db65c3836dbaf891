#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>

#include <utility>
#include <vector>

#include "state_checks.h"
#include "state_frames.h"
#include "state_guard.h"
#include "state_layout.h"
#include "state_writes.h"

namespace nb = nanobind;

namespace nock::python {
namespace {

int traverse_guard(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  return nb::inst_ready(self) ? nb::inst_ptr<StateGuard>(self)->traverse(visit, arg) : 0;
}

int clear_guard(PyObject* self) {
  if (nb::inst_ready(self)) nb::inst_ptr<StateGuard>(self)->clear();
  return 0;
}

/// Borrows from `writes`, a list of `(kind, container, key)`.
std::vector<StateWrite> parse_writes(const nb::list& writes) {
  std::vector<StateWrite> parsed;
  for (nb::handle item : writes) {
    const auto write = nb::cast<nb::tuple>(item);
    parsed.push_back({nb::cast<StateWrite::Kind>(write[0]), write[1].ptr(), write[2].ptr()});
  }
  return parsed;
}

/// Turns a function that makes a check into a method that adds it.
template <typename... Arguments>
auto adding(std::unique_ptr<StateCheck> (*make)(StateValues&, Arguments...)) {
  return [make](StateGuard& guard, Arguments... arguments) {
    guard.add(make(guard.values(), std::forward<Arguments>(arguments)...));
  };
}

void bind_guard(nb::module_& module) {
  static PyType_Slot slots[] = {{Py_tp_traverse, reinterpret_cast<void*>(traverse_guard)},
                                {Py_tp_clear, reinterpret_cast<void*>(clear_guard)},
                                {0, nullptr}};
  nb::class_<StateGuard>(module, "StateGuard", nb::type_slots(slots))
      .def(nb::init<nb::type_object, nb::tuple>())
      .def("expect_entries", adding(check_entries))
      .def("expect_mapping", adding(check_mapping))
      .def("expect_field", adding(check_field))
      .def("expect_sequence", adding(check_sequence))
      .def("expect_set", adding(check_set))
      .def("expect_buffer", adding(check_buffer))
      .def("finish",
           [](StateGuard& guard, const nb::list& used, const nb::list& pinned,
              const nb::list& writes) { guard.finish(used, pinned, parse_writes(writes)); })
      .def("holds", &StateGuard::holds)
      .def("failure", &StateGuard::failure)
      .def("has_writes", &StateGuard::has_writes)
      .def("replay", [](StateGuard& guard, nb::handle values) { guard.replay(values.ptr()); })
      .def("tensors", [](StateGuard& guard) {
        // Python code has run since the caller's `holds()`, so the borrowed tensors may be gone.
        if (!guard.holds()) throw nb::value_error(guard.failure().c_str());
        nb::list tensors;
        for (PyObject* tensor : guard.tensors()) tensors.append(nb::handle(tensor));
        return tensors;
      });
}

}  // namespace

void bind_state(nb::module_& module) {
  bind_guard(module);

  using Kind = StateWrite::Kind;
  nb::enum_<Kind>(module, "StateWriteKind")
      .value("SET_ITEM", Kind::kSetItem)
      .value("DELETE_ITEM", Kind::kDeleteItem)
      .value("SET_FIELD", Kind::kSetField)
      .value("DELETE_FIELD", Kind::kDeleteField)
      .value("APPEND", Kind::kAppend)
      .value("CLEAR", Kind::kClear);
  module.def("apply_state_writes", [](const nb::list& writes, const nb::list& values) {
    apply_writes(parse_writes(writes), values.ptr());
  });

  // Gives `(value,)`, or `()` for an empty or unknown field, and runs none of the owner's code.
  module.def("read_state_field", [](nb::handle owner, nb::handle field) {
    PyObject** address = field_address(owner, field);
    return address && *address ? nb::make_tuple(nb::handle(*address)) : nb::make_tuple();
  });

  // As a context manager it pauses.
  nb::class_<FrameHook>(module, "FrameHook")
      .def(nb::init<nb::tuple>())
      .def("start", &FrameHook::start)
      .def("stop", &FrameHook::stop)
      .def("__enter__", &FrameHook::pause)
      .def("__exit__", [](FrameHook& hook, const nb::args&) { hook.resume(); });
}

}  // namespace nock::python
