#include "state_values.h"

#include <algorithm>
#include <cmath>
#include <utility>

namespace nb = nanobind;

namespace nock::python {
namespace {

/// Tuples, named tuples and `torch.Size`. One with attributes of its own has an identity.
bool is_plain_tuple(PyObject* value) {
  return PyTuple_Check(value) && Py_TYPE(value)->tp_dictoffset == 0;
}

std::span<PyObject* const> items_of(PyObject* tuple) {
  return {PySequence_Fast_ITEMS(tuple), static_cast<std::size_t>(PyTuple_GET_SIZE(tuple))};
}

/// Unlike `==`, tells the zeros apart and finds NaN the same as NaN.
bool same_number(double first, double second) {
  return std::signbit(first) == std::signbit(second) &&
         (first == second || (std::isnan(first) && std::isnan(second)));
}

bool same_complex(Py_complex first, Py_complex second) {
  return same_number(first.real, second.real) && same_number(first.imag, second.imag);
}

bool is_true(int comparison) {
  if (comparison < 0) PyErr_Clear();
  return comparison > 0;
}

}  // namespace

StateValues::StateValues(const nb::type_object& tensor_type, const nb::tuple& value_types)
    : tensor_type_(reinterpret_cast<PyTypeObject*>(keep(tensor_type))),
      value_types_(keep(value_types)) {}

PyObject* StateValues::keep(nb::handle object) {
  if (object.is_valid()) references_.push_back(nb::borrow(object));
  return object.ptr();
}

bool StateValues::holds_tensor(PyObject* value) const {
  if (!is_plain_tuple(value)) return is_tensor(value);
  return std::ranges::any_of(items_of(value), [&](PyObject* item) { return holds_tensor(item); });
}

bool StateValues::is_value_type(PyTypeObject* type) const {
  const auto types = items_of(value_types_);
  return std::ranges::find(types, reinterpret_cast<PyObject*>(type)) != types.end();
}

std::size_t StateValues::add_slot(PyObject* tensor, std::string place) {
  const std::size_t slot = slots_.size();
  slots_.push_back({tensor, leaders_.try_emplace(tensor, slot).first->second});
  slot_places_.push_back(std::move(place));
  return slot;
}

Expectation StateValues::expect(PyObject* value, const std::string& place) {
  Expectation expected;
  if (value == nullptr || !holds_tensor(value)) {
    expected.object = keep(value);
  } else if (is_tensor(value)) {
    expected.kind = Expectation::Kind::kTensor;
    expected.slot = add_slot(value, place);
  } else {
    expected.kind = Expectation::Kind::kTuple;
    expected.object = keep(nb::handle(value).type());
    for (PyObject* item : items_of(value)) {
      const std::string index = std::to_string(expected.items.size());
      expected.items.push_back(expect(item, place + "[" + index + "]"));
    }
  }
  return expected;
}

bool StateValues::matches_slowly(const Expectation& expected, PyObject* value) {
  if (value == nullptr) return false;
  if (expected.kind == Expectation::Kind::kValue) {
    return expected.object != nullptr && same_value(expected.object, value);
  }
  if (expected.kind == Expectation::Kind::kTensor) {
    // Checked even at the old address, which another object may have taken.
    if (!is_tensor(value)) return false;
    slots_moved_ |= std::exchange(slots_[expected.slot].tensor, value) != value;
    return true;
  }
  return nb::handle(value).type().ptr() == expected.object &&
         std::ranges::equal(
             expected.items, items_of(value),
             [&](const Expectation& item, PyObject* found) { return matches(item, found); });
}

bool StateValues::same_value(PyObject* first, PyObject* second) const {
  if (first == second) return true;
  if (Py_TYPE(first) != Py_TYPE(second)) return false;
  if (is_plain_tuple(first)) {
    return std::ranges::equal(items_of(first), items_of(second),
                              [&](PyObject* a, PyObject* b) { return same_value(a, b); });
  }
  if (!is_value_type(Py_TYPE(first))) return false;
  if (PyFloat_Check(first)) return same_number(PyFloat_AS_DOUBLE(first), PyFloat_AS_DOUBLE(second));
  if (PyComplex_Check(first)) {
    return same_complex(PyComplex_AsCComplex(first), PyComplex_AsCComplex(second));
  }
  const bool equal = is_true(PyObject_RichCompareBool(first, second, Py_EQ));
  if (!PyNumber_Check(first) || PyIndex_Check(first)) return equal;
  // NumPy's other floats: only their text shows the sign of zero, or that both are NaN.
  return nb::repr(first).equal(nb::repr(second));
}

void StateValues::select_tensors(const nb::list& used, const nb::list& pinned) {
  const std::string holder = "a reference that cannot be reassigned";
  for (nb::handle tensor : pinned) {
    if (leaders_.contains(tensor.ptr())) add_slot(keep(tensor), holder);
  }
  for (nb::handle tensor : used) {
    if (!leaders_.contains(tensor.ptr())) add_slot(keep(tensor), holder);
    used_slots_.push_back(leaders_.at(tensor.ptr()));
    tensors_.push_back(tensor.ptr());
  }
  leaders_ = {};
}

bool StateValues::compare_slots(std::string* why) {
  for (std::size_t slot = 0; slot < slots_.size(); ++slot) {
    const std::size_t leader = slots_[slot].leader;
    if (slots_[slot].tensor == slots_[leader].tensor) continue;
    if (why) {
      *why = slot_places_[leader] + " and " + slot_places_[slot] + " are no longer one tensor";
    }
    return false;
  }
  std::ranges::transform(used_slots_, tensors_.begin(),
                         [&](std::size_t slot) { return slots_[slot].tensor; });
  slots_moved_ = false;
  return true;
}

std::string StateValues::describe(PyObject* value) const {
  constexpr Py_ssize_t kLongest = 60;
  if (is_tensor(value)) return "a tensor";
  // Any other repr could run the user's code, or print a whole model.
  const auto is_printable = [&](PyObject* item) {
    return item == Py_None || PyType_Check(item) || PyFunction_Check(item) ||
           (is_value_type(Py_TYPE(item)) && !PyMethod_Check(item));
  };
  if (is_plain_tuple(value) ? std::ranges::all_of(items_of(value), is_printable)
                            : is_printable(value)) {
    const auto text = nb::steal<nb::str>(PyObject_Repr(value));
    if (text.is_valid() && PyUnicode_GET_LENGTH(text.ptr()) <= kLongest) return text.c_str();
    PyErr_Clear();
  }
  return std::string("a ") + Py_TYPE(value)->tp_name;
}

std::string StateValues::describe_change(const Expectation& expected, PyObject* value) const {
  if (value == nullptr) return "was removed";
  std::string before = "a tensor";
  if (expected.kind == Expectation::Kind::kTuple) before = "a tuple";
  if (expected.kind == Expectation::Kind::kValue) {
    if (expected.object == nullptr) return "was added";
    before = describe(expected.object);
  }
  const std::string after = describe(value);
  return before == after ? "was replaced" : "changed from " + before + " to " + after;
}

int StateValues::traverse(visitproc visit, void* arg) const {
  for (const nb::object& reference : references_) Py_VISIT(reference.ptr());
  return 0;
}

}  // namespace nock::python
