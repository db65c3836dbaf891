#pragma once

#include <nanobind/nanobind.h>

#include <cstddef>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

namespace nock::python {

/// What a trace found in one dict entry, list item or field.
struct Expectation {
  enum class Kind { kValue, kTensor, kTuple };

  Kind kind = Kind::kValue;
  /// The value, or null for "nothing there". For a tuple that holds tensors, its type.
  PyObject* object = nullptr;
  std::size_t slot = 0;
  std::vector<Expectation> items;
};

/// Makes and matches the expectations of one guard, and owns every reference that it needs.
/// Tensors are never owned unless pinned: the guard follows the slots that held them.
class StateValues {
 public:
  /// Instances of exactly one of `value_types` are compared with `==`, not by identity.
  StateValues(const nanobind::type_object& tensor_type, const nanobind::tuple& value_types);

  /// Keeps `object` alive as long as the guard.
  PyObject* keep(nanobind::handle object);

  /// `value` may be null. `place` names it if its tensors turn out to be tied to others.
  Expectation expect(PyObject* value, const std::string& place);

  bool matches(const Expectation& expected, PyObject* value) {
    return (value == expected.object && expected.kind == Expectation::Kind::kValue) ||
           matches_slowly(expected, value);
  }
  bool same_value(PyObject* first, PyObject* second) const;

  /// Ends the building. Slots that held one of `pinned`, or a tensor of `used` that has no slot,
  /// must go on holding that very object.
  void select_tensors(const nanobind::list& used, const nanobind::list& pinned);

  /// Call once every expectation has matched. Fails if slots that held one tensor now differ.
  bool resolve_tensors(std::string* why) { return !slots_moved_ || compare_slots(why); }
  std::span<PyObject* const> tensors() const { return tensors_; }

  /// Such as "changed from 1.0 to 2.0" or "was removed".
  std::string describe_change(const Expectation& expected, PyObject* value) const;
  std::string describe(PyObject* value) const;

  int traverse(visitproc visit, void* arg) const;
  void clear() { references_.clear(); }

 private:
  struct Slot {
    PyObject* tensor;
    /// The first slot that held the same tensor, which may be this one.
    std::size_t leader;
  };

  bool is_tensor(PyObject* value) const { return PyObject_TypeCheck(value, tensor_type_); }
  bool holds_tensor(PyObject* value) const;
  bool is_value_type(PyTypeObject* type) const;
  std::size_t add_slot(PyObject* tensor, std::string place);
  bool matches_slowly(const Expectation& expected, PyObject* value);
  bool compare_slots(std::string* why);

  bool slots_moved_ = true;
  std::vector<PyObject*> tensors_;
  std::vector<nanobind::object> references_;
  PyTypeObject* tensor_type_;
  PyObject* value_types_;
  std::vector<Slot> slots_;
  std::vector<std::string> slot_places_;
  std::vector<std::size_t> used_slots_;
  std::unordered_map<PyObject*, std::size_t> leaders_;
};

}  // namespace nock::python
