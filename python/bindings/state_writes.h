#pragma once

#include <nanobind/nanobind.h>

#include <span>

namespace nock::python {

/// One change to a container. It goes to the storage directly: any `__setattr__` or `__setitem__`
/// of the user's ran during the trace, and its effects are writes of their own.
struct StateWrite {
  enum class Kind {
    /// Of a dict, a list, a deque, a `threading.local`, or an attribute of a class.
    kSetItem,
    kDeleteItem,
    /// The key is a descriptor, such as that of a slot.
    kSetField,
    kDeleteField,
    /// Of a list, a deque or a set.
    kAppend,
    kClear,
  };

  Kind kind;
  PyObject* container;
  PyObject* key;
};

/// Each write that stores something takes the next item of `values`, which must be a list with
/// exactly that many. Deleting what is already gone is no error.
void apply_writes(std::span<const StateWrite> writes, PyObject* values);

}  // namespace nock::python
