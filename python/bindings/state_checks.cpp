#include "state_checks.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "state_layout.h"

namespace nb = nanobind;

namespace nock::python {
namespace {

/// No counter gets this far. A dict may have changed since the trace, so it starts as moved.
constexpr std::uintptr_t kNeverChecked = UINTPTR_MAX;

/// Fails a check. The text is only made for someone who asked.
template <typename Explain>
bool fail(std::string* why, const Explain& explain) {
  if (why) *why = explain();
  return false;
}

class DictCheck : public StateCheck {
 public:
  std::vector<StateWord> words() const override {
    if (!version_) return {};
    return {{version_->address(), kNeverChecked}};
  }
  bool words_are_counters() const override { return true; }

 protected:
  struct Entry {
    PyObject* key;
    Expectation value;
  };

  DictCheck(StateValues& values, nb::handle container, std::string place, bool attributes,
            const nb::dict& entries)
      : container_(values.keep(container)), place_(std::move(place)), attributes_(attributes) {
    if (PyDict_Check(container_)) version_.emplace(container_);
    for (auto [key, value] : entries) {
      entries_.push_back({values.keep(key), values.expect(value.ptr(), name(values, key.ptr()))});
    }
  }

  std::string name(const StateValues& values, PyObject* key) const {
    if (attributes_ && PyUnicode_Check(key)) return place_ + "." + nb::str(key).c_str();
    return place_ + "[" + values.describe(key) + "]";
  }

  bool entries_hold(StateValues& values, PyObject* dict, std::string* why) const {
    return std::ranges::all_of(entries_, [&](const Entry& entry) {
      PyObject* found = PyDict_GetItem(dict, entry.key);
      return values.matches(entry.value, found) || fail(why, [&] {
               return name(values, entry.key) + " " + values.describe_change(entry.value, found);
             });
    });
  }

  PyObject* container_;
  std::string place_;
  bool attributes_;
  std::optional<DictVersion> version_;
  std::vector<Entry> entries_;
};

class EntriesCheck final : public DictCheck {
 public:
  EntriesCheck(StateValues& values, nb::handle container, std::string place, bool attributes,
               const nb::dict& entries, const nb::list& absent, nb::handle shared_absent,
               nb::handle exempt)
      : DictCheck(values, container, std::move(place), attributes, entries),
        shared_absent_(values.keep(shared_absent)),
        exempt_(values.keep(exempt)) {
    for (nb::handle key : absent) entries_.push_back({values.keep(key), {}});
  }

  bool holds(StateValues& values, std::string* why) const override {
    const nb::object dict = current_dict(container_);
    if (!entries_hold(values, dict.ptr(), why)) return false;
    if (PySet_GET_SIZE(shared_absent_) == 0) return true;
    PyObject* key = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(dict.ptr(), &position, &key, nullptr);) {
      if (PyUnicode_CheckExact(key) && PySet_Contains(shared_absent_, key) > 0 &&
          PySet_Contains(exempt_, key) == 0) {
        return fail(why, [&] { return name(values, key) + " was added"; });
      }
    }
    return true;
  }

 private:
  PyObject* shared_absent_;
  PyObject* exempt_;
};

class MappingCheck final : public DictCheck {
 public:
  MappingCheck(StateValues& values, nb::handle container, std::string place, bool attributes,
               const nb::dict& entries)
      : DictCheck(values, container, std::move(place), attributes, entries) {}

  std::vector<StateWord> words() const override {
    std::vector<StateWord> result = DictCheck::words();
    if (has_own_order(container_)) result.push_back({order_version(container_), kNeverChecked});
    return result;
  }

  bool holds(StateValues& values, std::string* why) const override {
    const nb::object dict = current_dict(container_);
    if (!entries_hold(values, dict.ptr(), why)) return false;
    std::size_t index = 0;
    const auto is_next = [&](PyObject* key) {
      const std::size_t next = index++;
      if (next < entries_.size() && values.same_value(entries_[next].key, key)) return true;
      return fail(why, [&] {
        const bool known = std::ranges::any_of(
            entries_, [&](const Entry& entry) { return values.same_value(entry.key, key); });
        return known ? place_ + " was reordered" : name(values, key) + " was added";
      });
    };
    if (has_own_order(dict.ptr())) {
      const nb::object keys = nb::steal(PyODict_Type.tp_iter(dict.ptr()));
      if (!keys.is_valid()) throw nb::python_error();
      for (nb::handle key : keys) {
        if (!is_next(key.ptr())) return false;
      }
      return true;
    }
    PyObject* key = nullptr;
    for (Py_ssize_t position = 0; PyDict_Next(dict.ptr(), &position, &key, nullptr);) {
      if (!is_next(key)) return false;
    }
    return true;
  }

 private:
  bool has_own_order(PyObject* dict) const { return entries_.size() > 1 && PyODict_Check(dict); }
};

class FieldCheck final : public StateCheck {
 public:
  FieldCheck(StateValues& values, PyObject** address, std::string place, PyObject* value)
      : address_(address), place_(std::move(place)), expected_(values.expect(value, place_)) {}

  std::vector<StateWord> words() const override {
    // An unchanged pointer proves nothing unless the guard keeps the object alive.
    if (expected_.kind != Expectation::Kind::kValue) return {};
    return {
        {static_cast<const void*>(address_), reinterpret_cast<std::uintptr_t>(expected_.object)}};
  }

  bool holds(StateValues& values, std::string* why) const override {
    return values.matches(expected_, *address_) ||
           fail(why, [&] { return place_ + " " + values.describe_change(expected_, *address_); });
  }

 private:
  PyObject** address_;
  std::string place_;
  Expectation expected_;
};

class SequenceCheck final : public StateCheck {
 public:
  SequenceCheck(StateValues& values, nb::handle sequence, std::string place, const nb::list& items)
      : sequence_(values.keep(sequence)), place_(std::move(place)) {
    for (nb::handle item : items) items_.push_back(values.expect(item.ptr(), name(items_.size())));
  }

  bool holds(StateValues& values, std::string* why) const override {
    const bool is_list = PyList_Check(sequence_);
    const std::size_t size = is_list ? PyList_GET_SIZE(sequence_) : nb::len(sequence_);
    if (size != items_.size()) {
      return fail(why, [&] {
        return place_ + " changed in length from " + std::to_string(items_.size()) + " to " +
               std::to_string(size);
      });
    }
    for (std::size_t index = 0; index < size; ++index) {
      // A deque keeps the item alive, as a list does.
      PyObject* item = is_list ? PyList_GET_ITEM(sequence_, index)
                               : nb::object(nb::handle(sequence_)[index]).ptr();
      if (values.matches(items_[index], item)) continue;
      return fail(why,
                  [&] { return name(index) + " " + values.describe_change(items_[index], item); });
    }
    return true;
  }

 private:
  std::string name(std::size_t index) const { return place_ + "[" + std::to_string(index) + "]"; }

  PyObject* sequence_;
  std::string place_;
  std::vector<Expectation> items_;
};

class SetCheck final : public StateCheck {
 public:
  SetCheck(StateValues& values, nb::handle set, std::string place, nb::handle members)
      : set_(values.keep(set)), members_(values.keep(members)), place_(std::move(place)) {}

  bool holds(StateValues&, std::string* why) const override {
    const std::string_view table = set_table(set_);
    if (table == equal_table_) return true;
    const nb::object equal = nb::steal(PySet_Type.tp_richcompare(members_, set_, Py_EQ));
    if (!equal.is_valid()) throw nb::python_error();
    if (equal.ptr() != Py_True) return fail(why, [&] { return place_ + " changed its members"; });
    equal_table_ = set_table(set_);
    return true;
  }

 private:
  PyObject* set_;
  PyObject* members_;
  std::string place_;
  /// The set's table when it last compared equal. Comparing bytes is far faster than hashing.
  mutable std::string equal_table_;
};

class BufferView {
 public:
  explicit BufferView(PyObject* array) {
    if (PyObject_GetBuffer(array, &view_, PyBUF_RECORDS_RO) < 0) throw nb::python_error();
  }
  BufferView(const BufferView&) = delete;
  BufferView& operator=(const BufferView&) = delete;
  ~BufferView() { PyBuffer_Release(&view_); }

  std::string_view format() const { return view_.format; }
  std::span<const Py_ssize_t> shape() const {
    return {view_.shape, static_cast<std::size_t>(view_.ndim)};
  }

  /// Row-major. Gathered into `scratch` if they are not stored that way.
  std::string_view bytes(std::string& scratch) {
    const auto size = static_cast<std::size_t>(view_.len);
    if (PyBuffer_IsContiguous(&view_, 'C')) return {static_cast<const char*>(view_.buf), size};
    scratch.resize(size);
    if (PyBuffer_ToContiguous(scratch.data(), &view_, view_.len, 'C') < 0) throw nb::python_error();
    return scratch;
  }

 private:
  Py_buffer view_{};
};

class BufferCheck final : public StateCheck {
 public:
  BufferCheck(StateValues& values, nb::handle array, std::string place, const nb::bytes& contents)
      : array_(values.keep(array)),
        place_(std::move(place)),
        contents_(contents.c_str(), contents.size()) {
    const BufferView view(array_);
    format_ = view.format();
    shape_.assign(view.shape().begin(), view.shape().end());
  }

  bool holds(StateValues&, std::string* why) const override {
    BufferView view(array_);
    return (view.format() == format_ && std::ranges::equal(view.shape(), shape_) &&
            view.bytes(scratch_) == contents_) ||
           fail(why, [&] { return place_ + " changed its contents"; });
  }

 private:
  PyObject* array_;
  std::string place_;
  std::string contents_;
  std::string format_;
  std::vector<Py_ssize_t> shape_;
  mutable std::string scratch_;
};

}  // namespace

std::unique_ptr<StateCheck> check_entries(StateValues& values, nb::handle container,
                                          std::string place, bool attributes,
                                          const nb::dict& entries, const nb::list& absent,
                                          const nb::frozenset& shared_absent,
                                          const nb::frozenset& exempt) {
  return std::make_unique<EntriesCheck>(values, container, std::move(place), attributes, entries,
                                        absent, shared_absent, exempt);
}

std::unique_ptr<StateCheck> check_mapping(StateValues& values, nb::handle container,
                                          std::string place, bool attributes,
                                          const nb::dict& entries) {
  return std::make_unique<MappingCheck>(values, container, std::move(place), attributes, entries);
}

std::unique_ptr<StateCheck> check_field(StateValues& values, nb::handle owner, std::string place,
                                        nb::handle field, const nb::tuple& value) {
  PyObject** address = field_address(values.keep(owner), field);
  if (address == nullptr) throw nb::value_error((place + " is not a field").c_str());
  PyObject* expected = value.empty() ? nullptr : PyTuple_GET_ITEM(value.ptr(), 0);
  return std::make_unique<FieldCheck>(values, address, std::move(place), expected);
}

std::unique_ptr<StateCheck> check_sequence(StateValues& values, nb::handle sequence,
                                           std::string place, const nb::list& items) {
  return std::make_unique<SequenceCheck>(values, sequence, std::move(place), items);
}

std::unique_ptr<StateCheck> check_set(StateValues& values, nb::handle set, std::string place,
                                      const nb::frozenset& members) {
  return std::make_unique<SetCheck>(values, set, std::move(place), members);
}

std::unique_ptr<StateCheck> check_buffer(StateValues& values, nb::handle array, std::string place,
                                         const nb::bytes& contents) {
  return std::make_unique<BufferCheck>(values, array, std::move(place), contents);
}

}  // namespace nock::python
