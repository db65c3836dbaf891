#pragma once

// All that the state guard knows about how CPython lays out its objects.

#include <nanobind/nanobind.h>

#include <string_view>

#ifdef Py_GIL_DISABLED
#error "Nock's guard on Python state relies on the GIL: use a Python that is not free-threaded"
#endif

namespace nock::python {

/// A 64-bit counter that moves whenever an entry of a dict is set or deleted.
/// The dict must be kept alive by someone else for as long as the counter is read.
class DictVersion {
 public:
  explicit DictVersion(PyObject* dict);
  DictVersion(const DictVersion&) = delete;
  DictVersion& operator=(const DictVersion&) = delete;
  ~DictVersion();  // NOLINT(performance-trivially-destructible): only on Python 3.11

  const void* address() const { return address_; }

 private:
  [[maybe_unused]] PyObject* dict_;
  const void* address_;
};

/// A counter that moves when an `OrderedDict` is reordered, which its `DictVersion` does not show.
const void* order_version(PyObject* ordered_dict);

/// The bytes of a set's table, which has the address and the hash of each member.
std::string_view set_table(PyObject* set);

/// Where `owner` keeps a pointer that is not in a dict. `field` is the descriptor of one of its
/// `__slots__`, or one of "__class__", "__dict__", "__mro__", "__code__", "__defaults__",
/// "__kwdefaults__" and "cell_contents". Null if `owner` has no such field.
PyObject** field_address(nanobind::handle owner, nanobind::handle field);

/// A dict itself, or the calling thread's dict of a `threading.local`.
nanobind::object current_dict(nanobind::handle container);

}  // namespace nock::python
