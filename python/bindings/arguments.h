#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <vector>

#include "_bridge/bridge.h"
#include "changing_numbers.h"
#include "op/plan_cache.h"

namespace nock::python {

inline constexpr int kMaxNesting = 64;

/// Arguments as vectorcall passes them: keyword values follow the positional ones.
struct PythonCall {
  PyObject* const* values;
  std::size_t positional;
  PyObject* keywords;  ///< A tuple of names, or null.
};

/// One call's arguments as a plan key and a list of tensors. It is reused from call to call, and
/// then allocates nothing.
class Arguments {
 public:
  /// `expand(object)` is called for whatever is not a tensor, a plain value or a built-in
  /// container. It gives a token for the object's shape and its children, or None if the object is
  /// to be known by its identity. The `symbolic` numbers become inputs, and stay out of the
  /// structure.
  void read(const PythonCall& call, std::int64_t settings, NumberMask symbolic,
            nanobind::handle expand);
  /// Marks the rest of a call, after the variant with this number has given `answer`.
  void add_branch(std::int64_t variant, std::int64_t answer);
  /// Appends an input that has no Python object.
  void add_bytes(Memory memory, std::int64_t count);
  /// Drops the references that `read` took.
  void release();

  op::PlanKey key() const { return {words_.data(), used_}; }
  /// The key without sizes and strides: what a variant is traced for.
  std::vector<std::int64_t> structure() const;
  std::vector<Layout> layouts() const;

  /// The bits of each integer and float, and which of them were made inputs.
  const std::vector<std::int64_t>& numbers() const { return numbers_; }
  NumberMask symbolic() const { return symbolic_; }

  /// How many inputs there are: the tensors, then the symbolic numbers, then the blocks of bytes.
  std::size_t count() const { return headers_.size(); }
  /// Each tensor once, in order of first appearance.
  const std::vector<nanobind::object>& tensors() const { return tensors_; }
  /// Objects whose address is in the key.
  const std::vector<nanobind::object>& objects() const { return objects_; }
  /// The tensors' memory. The caller may append that of further inputs.
  std::vector<Memory>& memory() { return memory_; }

 private:
  std::int64_t* reserve(std::size_t count);
  void add(std::int64_t tag, std::int64_t value);
  void read_value(PyObject* object, int depth);
  bool read_tensor(PyObject* object, int depth);
  void read_number(bool is_float, std::int64_t bits);
  void add_number_inputs();
  void add_input(DType dtype, std::initializer_list<std::int64_t> layout, Memory memory);
  void read_text(PyObject* text);
  void read_other(PyObject* object, int depth);

  nanobind::handle expand_;
  NumberMask wanted_ = 0;
  NumberMask symbolic_ = 0;
  NumberMask floats_ = 0;
  bool is_in_attributes_ = false;
  std::vector<std::int64_t> numbers_;
  std::vector<std::int64_t> words_;
  std::size_t used_ = 0;
  std::vector<std::size_t> headers_;  ///< Where each tensor's words start.
  std::vector<nanobind::object> tensors_;
  std::vector<nanobind::object> objects_;
  std::vector<Memory> memory_;
};

}  // namespace nock::python
