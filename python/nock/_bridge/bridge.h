#pragma once

#include <Python.h>

#include <cstdint>
#include <exception>
#include <span>

#include "nock/operator.h"

namespace nock::python {

/// A tensor's metadata as words of a plan key: these, then its sizes, then its strides.
struct TensorHeader {
  std::int64_t python_type;
  std::int64_t dispatch_keys;  ///< Tells the device, the layout and lazy conjugation.
  std::int32_t rank;           ///< Zero for a tensor that Nock cannot run on.
  DType dtype;
  std::int16_t requires_grad;
};

inline constexpr int kHeaderWords = sizeof(TensorHeader) / sizeof(std::int64_t);
inline constexpr int kMostTensorWords = kHeaderWords + 2 * kMaxRank;

/// All that Nock needs of torch. It is built against the installed torch when first needed.
/// Methods that take or give Python objects need the GIL.
class Bridge : public Host, public OperatorLibrary {
 public:
  /// What `settings` gives while something else is tracing the calling thread.
  static constexpr std::int64_t kTraced = -1;

  /// The calling thread's gradient mode, autocast and default type, as one word.
  virtual std::int64_t settings() = 0;

  /// Writes up to `kMostTensorWords` words and the tensor's borrowed memory. Returns how many
  /// words, which is zero if `object` is not a tensor.
  virtual int describe(PyObject* object, std::int64_t* words, Memory& memory) = 0;

  /// Compares `objects` with the words that `describe` once gave for them, and writes their
  /// borrowed memory. Returns how many matched before one did not.
  virtual std::size_t match(std::span<PyObject* const> objects, const std::int64_t* words,
                            Memory* memory) = 0;

  /// A new reference to a new tensor, or null with a Python error set. If it shares memory with
  /// `alias`, autograd counts writes to either as writes to both.
  virtual PyObject* wrap(Memory memory, const Layout& layout, PyObject* alias) = 0;

  /// Tells autograd that a tensor was changed in place.
  virtual void mark_written(PyObject* tensor) = 0;

  /// Sets the Python error that torch would for one of its exceptions.
  virtual void raise(const std::exception_ptr& exception) = 0;
};

}  // namespace nock::python

extern "C" __attribute__((visibility("default"))) nock::python::Bridge* nock_bridge();
