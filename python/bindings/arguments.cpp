#include "arguments.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "loaded_bridge.h"

namespace nb = nanobind;

namespace nock::python {
namespace {

/// Starts each value in a key. A tensor starts with the address of its type, which is none of
/// these.
enum Tag : std::uint8_t {
  kSameTensor,
  kInteger,
  kFloat,
  kText,
  kTuple,
  kList,
  kDict,
  kExpanded,
  kIdentity,
  kAttributes,
  kBranch,
  kSymbolicInteger,
  kSymbolicFloat,
};

constexpr DType kByte{kDLUInt, 8};

TensorHeader header_at(const std::int64_t* words) {
  return std::bit_cast<TensorHeader>(std::array{words[0], words[1], words[2]});
}

}  // namespace

std::int64_t* Arguments::reserve(std::size_t count) {
  if (used_ + count > words_.size()) words_.resize(2 * (used_ + count));
  return words_.data() + used_;
}

void Arguments::add(std::int64_t tag, std::int64_t value) {
  std::int64_t* words = reserve(2);
  words[0] = tag;
  words[1] = value;
  used_ += 2;
}

void Arguments::read(const PythonCall& call, std::int64_t settings, NumberMask symbolic,
                     nb::handle expand) {
  release();
  expand_ = expand;
  wanted_ = symbolic;
  symbolic_ = floats_ = 0;
  is_in_attributes_ = false;
  numbers_.clear();
  used_ = 0;
  headers_.clear();
  memory_.clear();
  add(settings, static_cast<std::int64_t>(call.positional));
  for (std::size_t position = 0; position < call.positional; ++position) {
    read_value(call.values[position], 0);
  }
  const Py_ssize_t keywords = call.keywords == nullptr ? 0 : PyTuple_GET_SIZE(call.keywords);
  for (Py_ssize_t position = 0; position < keywords; ++position) {
    read_text(PyTuple_GET_ITEM(call.keywords, position));
    read_value(call.values[call.positional + position], 0);
  }
  add_number_inputs();
}

void Arguments::read_number(bool is_float, std::int64_t bits) {
  const std::size_t position = numbers_.size();
  if (!is_in_attributes_) numbers_.push_back(bits);
  const NumberMask bit = position < 64 && !is_in_attributes_ ? NumberMask{1} << position : 0;
  // torch's symbols cannot stand for the others: 0 and 1 change shapes, and sympy knows no -0.0.
  const bool is_ordinary = is_float ? std::isnormal(std::bit_cast<double>(bits))
                                    : bits > 1 || (bits < -1 && bits != INT64_MIN);
  if ((wanted_ & bit) == 0 || !is_ordinary) return add(is_float ? kFloat : kInteger, bits);
  symbolic_ |= bit;
  if (is_float) floats_ |= bit;
  add(is_float ? kSymbolicFloat : kSymbolicInteger, !is_float && bits < 0 ? -1 : 1);
}

void Arguments::add_number_inputs() {
  for (NumberMask rest = symbolic_; rest != 0; rest &= rest - 1) {
    const int position = std::countr_zero(rest);
    if ((floats_ >> position & 1) != 0) {
      add_input(kF64, {}, {nullptr, reinterpret_cast<std::byte*>(&numbers_[position])});
    } else {
      add_input(kByte, {std::abs(numbers_[position]), 0}, {});
    }
  }
}

void Arguments::add_input(DType dtype, std::initializer_list<std::int64_t> layout, Memory memory) {
  const TensorHeader header{0, 0, static_cast<std::int32_t>(layout.size() / 2), dtype, 0};
  std::int64_t* words = reserve(kHeaderWords + layout.size());
  std::memcpy(words, &header, sizeof header);
  std::ranges::copy(layout, words + kHeaderWords);
  headers_.push_back(used_);
  used_ += kHeaderWords + layout.size();
  memory_.push_back(memory);
}

void Arguments::add_branch(std::int64_t variant, std::int64_t answer) {
  add(kBranch, variant);
  add(kInteger, answer);
}

void Arguments::add_bytes(Memory memory, std::int64_t count) {
  add_input(kByte, {count, 1}, memory);
}

void Arguments::release() {
  tensors_.clear();
  objects_.clear();
}

bool Arguments::read_tensor(PyObject* object, int depth) {
  Memory memory;
  const int count = bridge().describe(object, reserve(kMostTensorWords), memory);
  if (count == 0) return false;
  // Code may ask whether two arguments are one tensor, as `nn.MultiheadAttention` does.
  const auto same = std::ranges::find(tensors_, object, &nb::object::ptr);
  if (same != tensors_.end()) {
    add(kSameTensor, same - tensors_.begin());
    return true;
  }
  headers_.push_back(used_);
  used_ += count;
  tensors_.push_back(nb::borrow(object));
  memory_.push_back(memory);
  if (PyObject** attributes = _PyObject_GetDictPtr(object); attributes && *attributes) {
    if (PyDict_GET_SIZE(*attributes) == 0) return true;
    add(kAttributes, 0);
    const bool was_in_attributes = std::exchange(is_in_attributes_, true);
    read_value(*attributes, depth + 1);
    is_in_attributes_ = was_in_attributes;
  }
  return true;
}

void Arguments::read_text(PyObject* text) {
  const Py_ssize_t bytes = PyUnicode_GET_LENGTH(text) * PyUnicode_KIND(text);
  add(kText, bytes * 8 + PyUnicode_KIND(text));
  const std::size_t count = bytes / 8 + 1;
  std::int64_t* words = reserve(count);
  words[count - 1] = 0;
  std::memcpy(words, PyUnicode_DATA(text), bytes);
  used_ += count;
}

void Arguments::read_value(PyObject* object, int depth) {
  if (read_tensor(object, depth)) return;
  if (depth >= kMaxNesting) {
    fail(ErrorKind::kValue, "the arguments are nested more than ", kMaxNesting, " deep");
  }
  // Held, since `expand` may run Python that changes a container.
  const nb::object held = nb::borrow(object);
  if (PyTuple_CheckExact(object) || PyList_CheckExact(object)) {
    add(PyTuple_CheckExact(object) ? kTuple : kList, PySequence_Fast_GET_SIZE(object));
    for (Py_ssize_t position = 0; position < PySequence_Fast_GET_SIZE(object); ++position) {
      read_value(PySequence_Fast_GET_ITEM(object, position), depth + 1);
    }
  } else if (PyDict_CheckExact(object)) {
    add(kDict, PyDict_GET_SIZE(object));
    for (const auto [name, value] : nb::borrow<nb::dict>(object)) {
      read_value(name.ptr(), depth + 1);
      read_value(value.ptr(), depth + 1);
    }
  } else if (PyFloat_CheckExact(object)) {
    read_number(true, std::bit_cast<std::int64_t>(PyFloat_AS_DOUBLE(object)));
  } else if (PyUnicode_CheckExact(object)) {
    read_text(object);
  } else if (object == Py_None || PyBool_Check(object)) {
    add(kIdentity, reinterpret_cast<std::int64_t>(object));
  } else if (std::int64_t value = 0; PyLong_CheckExact(object) && nb::try_cast(held, value)) {
    read_number(false, value);
  } else {
    read_other(object, depth);
  }
}

void Arguments::read_other(PyObject* object, int depth) {
  const nb::object expanded = expand_(nb::handle(object));
  if (expanded.is_none()) {
    add(kIdentity, reinterpret_cast<std::int64_t>(object));
    objects_.push_back(nb::borrow(object));
    return;
  }
  add(kExpanded, nb::cast<std::int64_t>(expanded[0]));
  read_value(nb::object(expanded[1]).ptr(), depth);
}

std::vector<std::int64_t> Arguments::structure() const {
  std::vector<std::int64_t> kept;
  const std::int64_t* next = words_.data();
  for (const std::size_t start : headers_) {
    const std::int64_t* header = words_.data() + start;
    kept.insert(kept.end(), next, header + kHeaderWords);
    next = header + kHeaderWords + std::ptrdiff_t{2} * header_at(header).rank;
  }
  kept.insert(kept.end(), next, words_.data() + used_);
  return kept;
}

std::vector<Layout> Arguments::layouts() const {
  std::vector<Layout> layouts(headers_.size());
  for (std::size_t position = 0; Layout& layout : layouts) {
    const std::int64_t* words = words_.data() + headers_[position++];
    layout.dtype = header_at(words).dtype;
    layout.rank = header_at(words).rank;
    std::copy_n(words + kHeaderWords, layout.rank, layout.size.begin());
    std::copy_n(words + kHeaderWords + layout.rank, layout.rank, layout.stride.begin());
  }
  return layouts;
}

}  // namespace nock::python
