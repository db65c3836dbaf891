#pragma once

#include <nanobind/nanobind.h>

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "state_checks.h"
#include "state_values.h"
#include "state_writes.h"

namespace nock::python {

/// Checks that the Python state which a trace read is unchanged, and repeats the trace's writes.
/// `nock._state.StateWatch.guard` builds it. Every method needs the GIL.
class StateGuard {
 public:
  StateGuard(const nanobind::type_object& tensor_type, const nanobind::tuple& value_types);
  StateGuard(const StateGuard&) = delete;
  StateGuard& operator=(const StateGuard&) = delete;
  ~StateGuard();

  /// Runs no Python frame when nothing changed. A guard that failed may hold again later.
  /// Throws `nanobind::python_error` if comparing a changed value raises.
  bool holds();

  /// The tensors now in the slots that the trace used, in the order given to `finish`. They are
  /// borrowed: valid from a `holds()` that returned true until Python code or `replay` runs.
  std::span<PyObject* const> tensors() const { return values_.tensors(); }

  bool has_writes() const { return has_writes_; }

  /// Repeats the writes. `values` is a list parallel to `StateWatch.written`.
  /// Throws `nanobind::python_error` or `nanobind::builtin_exception`.
  void replay(PyObject* values);

  /// Why the guard does not hold, such as "self.scale changed from 1.0 to 2.0". Empty if it does.
  std::string failure();

  // Building: `add` each check, then `finish` once.
  StateValues& values() { return values_; }
  void add(std::unique_ptr<StateCheck> check);
  void finish(const nanobind::list& used, const nanobind::list& pinned,
              std::vector<StateWrite> writes);

  int traverse(visitproc visit, void* arg) const { return values_.traverse(visit, arg); }
  void clear();

 private:
  bool recheck_moved();

  bool finished_ = false;
  bool has_writes_ = false;
  std::vector<StateWord> words_;
  /// The checks that no word can stand for.
  std::vector<StateCheck*> polled_;
  StateValues values_;
  /// Parallel to `words_`.
  std::vector<StateCheck*> word_checks_;
  std::vector<std::unique_ptr<StateCheck>> checks_;
  std::vector<StateWrite> writes_;
};

/// Defines `StateGuard` and the other names that `nock._state` needs.
void bind_state(nanobind::module_& module);

}  // namespace nock::python
