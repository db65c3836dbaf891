#include "loaded_bridge.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "base/error.h"
#include "jit/toolchain.h"

namespace nb = nanobind;

namespace nock::python {
namespace {

Bridge* loaded = nullptr;

nb::object python_class(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kValue: return nb::borrow(PyExc_ValueError);
    case ErrorKind::kIndex: return nb::borrow(PyExc_IndexError);
    case ErrorKind::kZeroDivision: return nb::borrow(PyExc_ZeroDivisionError);
    case ErrorKind::kCompile: return nb::module_::import_("nock._errors").attr("CompileError");
    default: return nb::borrow(PyExc_RuntimeError);
  }
}

void raise(const Error& error) {
  // Formatting, unlike `PyErr_SetString`, survives bytes in a path that are not UTF-8.
  PyErr_Format(python_class(error.kind()).ptr(), "%s", error.what());
}

void load_bridge(std::string text, std::vector<std::string> compile_flags,
                 std::vector<std::string> link_flags, std::string versions, std::string message) {
  const jit::Source source{std::move(text), std::move(compile_flags), std::move(link_flags),
                           std::move(versions), std::move(message)};
  // Never unloaded: tensors that it made may outlive everything else.
  static auto* const kLibraries = new std::vector<std::shared_ptr<jit::SharedLibrary>>();
  auto library = [&] {
    const nb::gil_scoped_release unlocked;
    return jit::build(source).library;
  }();
  loaded = reinterpret_cast<decltype(&nock_bridge)>(library->symbol("nock_bridge"))();
  kLibraries->push_back(std::move(library));
}

}  // namespace

Bridge& bridge() { return *loaded; }

void raise_current_exception() noexcept {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const Error& error) {
    raise(error);
  } catch (const std::exception& error) {
    if (loaded != nullptr) loaded->raise(std::current_exception());
    if (PyErr_Occurred() == nullptr) PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void bind_bridge(nb::module_& module) {
  using namespace nb::literals;
  nb::register_exception_translator([](const std::exception_ptr& exception, void* /*payload*/) {
    try {
      std::rethrow_exception(exception);
    } catch (const Error& error) {
      raise(error);
    }
  });
  module.def("load_bridge", load_bridge, "source"_a, "compile_flags"_a, "link_flags"_a,
             "dependency_versions"_a, "progress_message"_a);
}

}  // namespace nock::python
