#pragma once

#include <nanobind/nanobind.h>

#include <utility>

namespace nock::python {

/// Reports what the calling thread runs between `start` and `stop`, to methods of a listener:
///
///     on_frame(frame) -> bool      a frame starts or resumes; true skips all until it ends
///     on_skipped_return(value)     that frame ended; the value is None if it raised
///     on_builtin(frame, function)  a built-in function with a name in `builtins` is about to run
///
/// This is not `sys.setprofile`, which could not put a C profiler back, would call Python for every
/// event, and would write stale copies of a frame's cells over another thread's changes.
class FrameHook {
 public:
  explicit FrameHook(nanobind::tuple builtins) : builtins_(std::move(builtins)) {}

  void start(nanobind::object listener);
  /// Returns the first exception that the listener raised, or None.
  nanobind::object stop();

  /// These nest, and do nothing on other threads.
  void pause();
  void resume();

 private:
  static int on_event(PyObject* self, PyFrameObject* frame, int event, PyObject* argument);
  void dispatch(nanobind::handle frame, int event, PyObject* argument);
  void install();

  nanobind::tuple builtins_;
  nanobind::object listener_;
  PyThreadState* thread_ = nullptr;
  int pauses_ = 0;
  nanobind::object skipped_frame_;
  nanobind::object first_error_;
  Py_tracefunc earlier_function_ = nullptr;
  nanobind::object earlier_argument_;
};

}  // namespace nock::python
