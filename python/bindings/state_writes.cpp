#include "state_writes.h"

#include <algorithm>

#include "state_layout.h"

namespace nb = nanobind;

namespace nock::python {
namespace {

using Kind = StateWrite::Kind;

bool takes_value(const StateWrite& write) {
  return write.kind == Kind::kSetItem || write.kind == Kind::kSetField ||
         write.kind == Kind::kAppend;
}

/// The built-in type behind a list, a set or a deque, whose methods no subclass has overridden.
nb::handle storage_type(PyObject* container) {
  PyTypeObject* type = Py_TYPE(container);
  while (!PyType_HasFeature(type, Py_TPFLAGS_IMMUTABLETYPE)) type = type->tp_base;
  return reinterpret_cast<PyObject*>(type);
}

/// A null `value` deletes.
int assign_item(PyObject* container, PyObject* key, PyObject* value) {
  if (PyType_Check(container)) return PyType_Type.tp_setattro(container, key, value);
  if (PyLong_CheckExact(key) && !PyDict_Check(container)) {
    storage_type(container).attr("__setitem__")(nb::handle(container), nb::handle(key),
                                                nb::handle(value));
    return 0;
  }
  const nb::object dict = current_dict(container);
  const PyTypeObject& type = PyODict_Check(dict.ptr()) ? PyODict_Type : PyDict_Type;
  return type.tp_as_mapping->mp_ass_subscript(dict.ptr(), key, value);
}

int apply(const StateWrite& write, PyObject* value) {
  const nb::handle container = write.container;
  switch (write.kind) {
    case Kind::kSetItem:
    case Kind::kDeleteItem: return assign_item(write.container, write.key, value);
    case Kind::kSetField:
    case Kind::kDeleteField:
      return Py_TYPE(write.key)->tp_descr_set(write.key, write.container, value);
    case Kind::kAppend:
      if (PyList_Check(write.container)) return PyList_Append(write.container, value);
      if (PySet_Check(write.container)) return PySet_Add(write.container, value);
      storage_type(write.container).attr("append")(container, nb::handle(value));
      return 0;
    case Kind::kClear: storage_type(write.container).attr("clear")(container); return 0;
  }
  return 0;
}

}  // namespace

void apply_writes(std::span<const StateWrite> writes, PyObject* values) {
  if (!PyList_Check(values) ||
      PyList_GET_SIZE(values) != std::ranges::count_if(writes, takes_value)) {
    throw nb::value_error("replaying writes needs a list with one item for each written value");
  }
  Py_ssize_t next = 0;
  for (const StateWrite& write : writes) {
    PyObject* value = takes_value(write) ? PyList_GET_ITEM(values, next++) : nullptr;
    if (apply(write, value) == 0) continue;
    const bool already_gone = value == nullptr && (PyErr_ExceptionMatches(PyExc_KeyError) ||
                                                   PyErr_ExceptionMatches(PyExc_AttributeError));
    if (!already_gone) throw nb::python_error();
    PyErr_Clear();
  }
}

}  // namespace nock::python
