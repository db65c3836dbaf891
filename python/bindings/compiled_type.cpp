#include "compiled_type.h"

#include <nanobind/stl/vector.h>
#include <structmember.h>

#include <utility>

#include "dispatcher.h"
#include "loaded_bridge.h"

namespace nb = nanobind;

namespace nock::python {
namespace {

/// Written against Python's C interface, so that a call reaches `Dispatcher::call` in one jump.
struct Compiled {
  PyObject head;
  vectorcallfunc vectorcall;
  PyObject* attributes;
  PyObject* weak_references;
  Dispatcher* dispatcher;
};

Compiled& cast(PyObject* self) { return *reinterpret_cast<Compiled*>(self); }

Dispatcher& dispatcher_of(PyObject* self) {
  if (cast(self).dispatcher == nullptr) fail(ErrorKind::kRuntime, "the model is being destroyed");
  return *cast(self).dispatcher;
}

template <class Body>
PyObject* guarded(Body body) noexcept {
  try {
    return body().release().ptr();
  } catch (const std::exception&) {
    raise_current_exception();
    return nullptr;
  }
}

PyObject* call(PyObject* self, PyObject* const* values, std::size_t flags, PyObject* keywords) {
  const auto positional = static_cast<std::size_t>(PyVectorcall_NARGS(flags));
  return guarded([&] { return dispatcher_of(self).call({values, positional, keywords}); });
}

PyObject* create(PyTypeObject* type, PyObject* arguments, PyObject* /*keywords*/) {
  PyObject* function = nullptr;
  PyObject* compiler = nullptr;
  if (PyArg_ParseTuple(arguments, "OO", &function, &compiler) == 0) return nullptr;
  return guarded([&] {
    nb::object self = nb::steal(PyType_GenericAlloc(type, 0));
    if (!self) throw nb::python_error();
    cast(self.ptr()).vectorcall = call;
    cast(self.ptr()).dispatcher = new Dispatcher(nb::borrow(function), nb::borrow(compiler));
    return self;
  });
}

int traverse(PyObject* self, visitproc visit, void* arg) {
  Py_VISIT(Py_TYPE(self));
  Py_VISIT(cast(self).attributes);
  return cast(self).dispatcher != nullptr ? cast(self).dispatcher->traverse(visit, arg) : 0;
}

int clear(PyObject* self) {
  Py_CLEAR(cast(self).attributes);
  delete std::exchange(cast(self).dispatcher, nullptr);
  return 0;
}

void destroy(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  PyObject_GC_UnTrack(self);
  PyObject_ClearWeakRefs(self);
  clear(self);
  type->tp_free(self);
  Py_DECREF(type);
}

/// A compiled function binds as a method, as the function would.
PyObject* bind_to(PyObject* self, PyObject* instance, PyObject* /*type*/) {
  return guarded([&] {
    const nb::object function = dispatcher_of(self).compiler().attr("function");
    if (instance == nullptr || instance == Py_None || !PyFunction_Check(function.ptr())) {
      return nb::borrow(self);
    }
    return nb::steal(PyMethod_New(self, instance));
  });
}

/// Calls the compiler's method of this name with the compiled model and the call's arguments.
PyObject* delegate(const char* method, PyObject* self, PyObject* positional, PyObject* keywords) {
  return guarded([&] {
    const nb::object named = keywords != nullptr ? nb::borrow(keywords) : nb::dict();
    return dispatcher_of(self).compiler().attr(method)(nb::handle(self), *nb::handle(positional),
                                                       **named);
  });
}

/// The first argument says whether it may compile. The others are the model's.
PyObject* rehearse(PyObject* self, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    if (count < 1) fail(ErrorKind::kValue, "_rehearse needs an argument");
    const PythonCall call{values + 1, static_cast<std::size_t>(count - 1), keywords};
    return nb::bool_(dispatcher_of(self).rehearse(call, values[0] == Py_True));
  });
}

template <class Function>
PyCFunction as_method(Function* function) {
  return reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(function));
}

#define NOCK_DELEGATED(name, documentation)                                        \
  {name, as_method(+[](PyObject* self, PyObject* positional, PyObject* keywords) { \
     return delegate(name, self, positional, keywords);                            \
   }),                                                                             \
   METH_VARARGS | METH_KEYWORDS, documentation}

PyMethodDef methods[] = {
    NOCK_DELEGATED("warmup",
                   "Compiles what a call with these arguments needs, and changes nothing else.\n"
                   "Returns the branches that have so far gone only one way."),
    NOCK_DELEGATED("needs_compile", "Whether a call with these arguments would trace the model."),
    NOCK_DELEGATED("submit", "Makes the call on a worker thread, and returns its future."),
    {"_rehearse", as_method(rehearse), METH_FASTCALL | METH_KEYWORDS, nullptr},
    {"_variants",
     [](PyObject* self, PyObject*) {
       return guarded([&] { return dispatcher_of(self).variants(); });
     },
     METH_NOARGS, nullptr},
    NOCK_DELEGATED("stats", "Counts of traces, compiles, slices and variants, and the fallbacks."),
    NOCK_DELEGATED("explain", "Each variant's guards, kernels and fallbacks, and why it exists."),
    {},
};

PyMemberDef members[] = {
    {"__vectorcalloffset__", T_PYSSIZET, offsetof(Compiled, vectorcall), READONLY, nullptr},
    {"__dictoffset__", T_PYSSIZET, offsetof(Compiled, attributes), READONLY, nullptr},
    {"__weaklistoffset__", T_PYSSIZET, offsetof(Compiled, weak_references), READONLY, nullptr},
    {},
};

PyObject* get_frozen(PyObject* self, void* /*closure*/) {
  return guarded([&] { return nb::bool_(dispatcher_of(self).is_frozen); });
}

int set_frozen(PyObject* self, PyObject* value, void* /*closure*/) {
  const nb::object done = nb::steal(guarded([&] {
    if (value == nullptr || !PyBool_Check(value))
      fail(ErrorKind::kValue, "frozen is True or False");
    dispatcher_of(self).is_frozen = value == Py_True;
    return nb::none();
  }));
  return done ? 0 : -1;
}

PyGetSetDef properties[] = {
    {"frozen", get_frozen, set_frozen, "If true, a call that needs a compile raises.", nullptr},
    {"__dict__", PyObject_GenericGetDict, PyObject_GenericSetDict, nullptr, nullptr},
    {},
};

PyType_Slot slots[] = {
    {Py_tp_doc, const_cast<char*>("A model or function compiled by nock.compile.")},
    {Py_tp_new, reinterpret_cast<void*>(create)},
    {Py_tp_dealloc, reinterpret_cast<void*>(destroy)},
    {Py_tp_traverse, reinterpret_cast<void*>(traverse)},
    {Py_tp_clear, reinterpret_cast<void*>(clear)},
    {Py_tp_call, reinterpret_cast<void*>(PyVectorcall_Call)},
    {Py_tp_descr_get, reinterpret_cast<void*>(bind_to)},
    {Py_tp_methods, static_cast<void*>(methods)},
    {Py_tp_members, static_cast<void*>(members)},
    {Py_tp_getset, static_cast<void*>(properties)},
    {},
};

PyType_Spec specification = {
    "nock.Compiled", sizeof(Compiled), 0,
    Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC | Py_TPFLAGS_HAVE_VECTORCALL | Py_TPFLAGS_IMMUTABLETYPE,
    slots};

/// The words that `Bridge::match` compares with. Empty for a tensor that Nock cannot run on.
std::vector<std::int64_t> describe_tensor(nb::handle tensor) {
  std::vector<std::int64_t> words(kMostTensorWords);
  Memory memory;
  words.resize(bridge().describe(tensor.ptr(), words.data(), memory));
  if (memory.storage == nullptr) words.clear();
  return words;
}

}  // namespace

void bind_compiled(nb::module_& module) {
  const nb::object type = nb::steal(PyType_FromSpec(&specification));
  if (!type) throw nb::python_error();
  module.attr("Compiled") = type;
  module.attr("MAX_NESTING") = kMaxNesting;
  module.def("describe_tensor", describe_tensor);
}

}  // namespace nock::python
