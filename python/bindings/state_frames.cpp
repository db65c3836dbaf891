#include "state_frames.h"

#include <stdexcept>

namespace nb = nanobind;

namespace nock::python {
namespace {

/// Python 3.11 runs all code slowly while a hook is set, and sets one cheaply. Later versions
/// instrument every function anew after each change, so there the hook stays and ignores events.
constexpr bool kRemoveWhilePaused = PY_VERSION_HEX < 0x030C0000;

}  // namespace

void FrameHook::start(nb::object listener) {
  if (thread_ != nullptr) throw std::logic_error("this frame hook has already started");
  listener_ = std::move(listener);
  thread_ = PyThreadState_Get();
  earlier_function_ = thread_->c_profilefunc;
  earlier_argument_ = nb::borrow(thread_->c_profileobj);
  install();
}

void FrameHook::install() { PyEval_SetProfile(on_event, nb::find(*this).ptr()); }

nb::object FrameHook::stop() {
  if (thread_ != PyThreadState_Get()) return nb::none();
  PyEval_SetProfile(earlier_function_, earlier_argument_.ptr());
  thread_ = nullptr;
  earlier_argument_.reset();
  skipped_frame_.reset();
  listener_.reset();
  return first_error_.is_valid() ? std::exchange(first_error_, {}) : nb::none();
}

void FrameHook::pause() {
  if (thread_ != PyThreadState_Get()) return;
  if (++pauses_ == 1 && kRemoveWhilePaused) PyEval_SetProfile(nullptr, nullptr);
}

void FrameHook::resume() {
  if (thread_ != PyThreadState_Get()) return;
  if (--pauses_ == 0 && kRemoveWhilePaused) install();
}

int FrameHook::on_event(PyObject* self, PyFrameObject* frame, int event, PyObject* argument) {
  auto* hook = nb::inst_ptr<FrameHook>(self);
  if (hook->pauses_ > 0 || hook->thread_ == nullptr) return 0;
  try {
    hook->dispatch(reinterpret_cast<PyObject*>(frame), event, argument);
    return 0;
  } catch (nb::python_error& error) {
    if (!hook->first_error_.is_valid()) hook->first_error_ = nb::borrow(error.value());
    error.restore();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
  return -1;
}

void FrameHook::dispatch(nb::handle frame, int event, PyObject* argument) {
  if (skipped_frame_.is_valid()) {
    if (event != PyTrace_RETURN || !skipped_frame_.is(frame)) return;
    skipped_frame_.reset();
    listener_.attr("on_skipped_return")(nb::handle(argument ? argument : Py_None));
  } else if (event == PyTrace_CALL) {
    if (listener_.attr("on_frame")(frame).ptr() == Py_True) skipped_frame_ = nb::borrow(frame);
  } else if (event == PyTrace_C_CALL && PyCFunction_Check(argument)) {
    const char* called = reinterpret_cast<PyCFunctionObject*>(argument)->m_ml->ml_name;
    for (nb::handle name : builtins_) {
      if (PyUnicode_CompareWithASCIIString(name.ptr(), called) != 0) continue;
      listener_.attr("on_builtin")(frame, nb::handle(argument));
      return;
    }
  }
}

}  // namespace nock::python
