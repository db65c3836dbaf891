#include "state_layout.h"

#include <structmember.h>

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <unordered_map>

namespace nb = nanobind;

namespace nock::python {

static_assert(sizeof(void*) == sizeof(std::uint64_t), "versions are compared as pointer words");

#if PY_VERSION_HEX < 0x030C0000

DictVersion::DictVersion(PyObject* dict)
    : dict_(dict), address_(&reinterpret_cast<PyDictObject*>(dict)->ma_version_tag) {}

DictVersion::~DictVersion() = default;

#else

namespace {

struct WatchedDict {
  std::uint64_t version = 0;
  std::size_t users = 0;
};

/// Never destroyed, because dicts change until the interpreter is gone.
auto& watched_dicts() {
  static auto* dicts = new std::unordered_map<PyObject*, WatchedDict>;
  return *dicts;
}

int on_dict_event(PyDict_WatchEvent, PyObject* dict, PyObject*, PyObject*) {
  const auto found = watched_dicts().find(dict);
  if (found != watched_dicts().end()) ++found->second.version;
  return 0;
}

/// While an instance's dict shares its values with the instance, attribute stores can bypass
/// watchers. A key that is not a string makes the dict take its values for good.
void unshare_values(PyObject* dict) {
  if (reinterpret_cast<PyDictObject*>(dict)->ma_values == nullptr) return;
  if (PyDict_SetItem(dict, Py_Ellipsis, Py_None) < 0 || PyDict_DelItem(dict, Py_Ellipsis) < 0) {
    throw nb::python_error();
  }
}

}  // namespace

DictVersion::DictVersion(PyObject* dict) : dict_(dict) {
  static int watcher = -1;
  if (watcher < 0 && (watcher = PyDict_AddWatcher(on_dict_event)) < 0) throw nb::python_error();
  unshare_values(dict);
  if (PyDict_Watch(watcher, dict) < 0) throw nb::python_error();
  WatchedDict& watched = watched_dicts()[dict];
  ++watched.users;
  address_ = &watched.version;
}

DictVersion::~DictVersion() {
  // The dict may be dead by now, so it is not unwatched. Its events are ignored.
  if (--watched_dicts()[dict_].users == 0) watched_dicts().erase(dict_);
}

#endif

const void* order_version(PyObject* ordered_dict) {
  // The structure is private. Its `od_state` is the word before the instance dict.
  return reinterpret_cast<char*>(ordered_dict) + PyODict_Type.tp_dictoffset - sizeof(std::size_t);
}

std::string_view set_table(PyObject* set) {
  const auto* object = reinterpret_cast<PySetObject*>(set);
  return {reinterpret_cast<const char*>(object->table), (object->mask + 1) * sizeof(setentry)};
}

PyObject** field_address(nb::handle owner, nb::handle field) {
  PyObject* object = owner.ptr();
  if (Py_IS_TYPE(field.ptr(), &PyMemberDescr_Type)) {
    if (!PyObject_TypeCheck(object, PyDescr_TYPE(field.ptr()))) return nullptr;
    const Py_ssize_t offset = reinterpret_cast<PyMemberDescrObject*>(field.ptr())->d_member->offset;
    return reinterpret_cast<PyObject**>(reinterpret_cast<char*>(object) + offset);
  }
  const std::string_view name = nb::cast<nb::str>(field).c_str();
  if (name == "__class__") return reinterpret_cast<PyObject**>(&object->ob_type);
  if (name == "__dict__") {
    // Instances make their dicts when first asked.
    if (!nb::steal(PyObject_GenericGetDict(object, nullptr)).is_valid()) PyErr_Clear();
    return _PyObject_GetDictPtr(object);
  }
  if (name == "__mro__" && PyType_Check(object)) {
    return &reinterpret_cast<PyTypeObject*>(object)->tp_mro;
  }
  if (name == "cell_contents" && PyCell_Check(object)) {
    return &reinterpret_cast<PyCellObject*>(object)->ob_ref;
  }
  if (PyFunction_Check(object)) {
    auto* function = reinterpret_cast<PyFunctionObject*>(object);
    if (name == "__code__") return &function->func_code;
    if (name == "__defaults__") return &function->func_defaults;
    if (name == "__kwdefaults__") return &function->func_kwdefaults;
  }
  return nullptr;
}

nb::object current_dict(nb::handle container) {
  if (PyDict_Check(container.ptr())) return nb::borrow(container);
  static PyObject* const name = PyUnicode_InternFromString("__dict__");
  return nb::cast<nb::dict>(nb::getattr(container, nb::handle(name)));
}

}  // namespace nock::python
