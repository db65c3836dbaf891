#include "bridge.h"

#include <ATen/Parallel.h>
#include <ATen/autocast_mode.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/TorchDispatchModeTLS.h>
#include <torch/csrc/Exceptions.h>
#include <torch/csrc/autograd/python_variable.h>

#include <bit>

#include "aten_operator.h"

namespace nock::python {
namespace {

using c10::DispatchKey;
using HeaderWords = std::array<std::int64_t, kHeaderWords>;

/// Keys that say nothing about what a tensor's bytes mean.
constexpr c10::DispatchKeySet kIgnoredKeys =
    c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::autocast_dispatch_keyset;
constexpr c10::DispatchKeySet kDenseCpu(DispatchKey::CPU);
constexpr c10::DispatchKeySet kLazyKeys({DispatchKey::Conjugate, DispatchKey::Negative});

c10::TensorImpl* unpack(PyObject* object) {
  if (!THPVariable_CheckExact(object) &&
      PyType_IsSubtype(Py_TYPE(object), reinterpret_cast<PyTypeObject*>(THPVariableClass)) == 0) {
    return nullptr;
  }
  return THPVariable_Unpack(object).unsafeGetTensorImpl();
}

/// Also writes the memory, if Nock can run on it.
C10_ALWAYS_INLINE TensorHeader read_header(PyObject* object, const c10::TensorImpl& tensor,
                                           Memory& memory) {
  const c10::DispatchKeySet keys = tensor.key_set() - kIgnoredKeys;
  TensorHeader header{reinterpret_cast<std::int64_t>(Py_TYPE(object)),
                      static_cast<std::int64_t>(keys.raw_repr()), 0,
                      to_dtype(c10::typeMetaToScalarType(tensor.dtype())),
                      static_cast<std::int16_t>(tensor.requires_grad())};
  if (keys - kLazyKeys != kDenseCpu || tensor.dim() > kMaxRank) {
    header.dtype = {};
    return header;
  }
  header.rank = static_cast<std::int32_t>(tensor.dim());
  memory = memory_of(tensor);
  return header;
}

class TorchBridge final : public Bridge {
 public:
  Memory allocate(std::int64_t bytes) override {
    c10::Allocator* allocator = c10::GetCPUAllocator();
    auto storage = c10::make_intrusive<c10::StorageImpl>(c10::StorageImpl::use_byte_size_t(), bytes,
                                                         allocator, /*resizable=*/true);
    auto* data = static_cast<std::byte*>(storage->mutable_data());
    return {reinterpret_cast<Storage*>(storage.release()), data};
  }

  void retain(Storage* storage) noexcept override {
    c10::raw::intrusive_ptr::incref(to_torch(storage));
  }

  void release(Storage* storage) noexcept override {
    c10::raw::intrusive_ptr::decref(to_torch(storage));
  }

  void copy(const Tensor& to, const Tensor& from) override {
    at::Tensor(to_torch(to.memory, to.layout))
        .copy_(at::Tensor(to_torch(from.memory, from.layout)));
  }

  int threads() override { return at::in_parallel_region() ? 1 : at::get_num_threads(); }

  std::string name() const override { return "ATen"; }

  std::unique_ptr<Operator> find(const std::string& name) const override {
    const std::size_t first = name.find('.');
    const std::size_t last = name.rfind('.');
    if (first == last) return nullptr;
    const std::string overload = name.substr(last + 1);
    auto handle = c10::Dispatcher::singleton().findSchema(
        {name.substr(0, first) + "::" + name.substr(first + 1, last - first - 1),
         overload == "default" ? "" : overload});
    return handle ? std::make_unique<AtenOperator>(*handle) : nullptr;
  }

  std::int64_t settings() override {
    const c10::impl::LocalDispatchKeySet keys = c10::impl::tls_local_dispatch_key_set();
    if (keys.included_.has_any(
            c10::DispatchKeySet({DispatchKey::Python, DispatchKey::FuncTorchDynamicLayerFrontMode,
                                 DispatchKey::Tracer, DispatchKey::PreDispatch}))) {
      return kTraced;
    }
    const at::ScalarType autocast = keys.excluded_.has(DispatchKey::AutocastCPU)
                                        ? at::ScalarType::Undefined
                                        : at::autocast::get_autocast_dtype(at::kCPU);
    return static_cast<std::int64_t>(autocast) << 16 |
           static_cast<std::int64_t>(c10::get_default_dtype_as_scalartype()) << 8 |
           static_cast<std::int64_t>(c10::GradMode::is_enabled());
  }

  int describe(PyObject* object, std::int64_t* words, Memory& memory) override {
    const c10::TensorImpl* tensor = unpack(object);
    if (tensor == nullptr) return 0;
    const TensorHeader header = read_header(object, *tensor, memory);
    std::ranges::copy(std::bit_cast<HeaderWords>(header), words);
    for (int axis = 0; axis < header.rank; ++axis) {
      words[kHeaderWords + axis] = tensor->sizes()[axis];
      words[kHeaderWords + header.rank + axis] = tensor->strides()[axis];
    }
    return kHeaderWords + 2 * header.rank;
  }

  std::size_t match(std::span<PyObject* const> objects, const std::int64_t* words,
                    Memory* memory) override {
    for (std::size_t position = 0; position < objects.size(); ++position) {
      PyObject* object = objects[position];
      if (reinterpret_cast<std::int64_t>(Py_TYPE(object)) != words[0]) return position;
      const c10::TensorImpl& tensor = *THPVariable_Unpack(object).unsafeGetTensorImpl();
      const TensorHeader header = read_header(object, tensor, memory[position]);
      const auto found = std::bit_cast<HeaderWords>(header);
      if (found[1] != words[1] || found[2] != words[2]) return position;
      words += kHeaderWords;
      const std::int64_t* sizes = tensor.sizes().data();
      const std::int64_t* strides = tensor.strides().data();
      for (int axis = 0; axis < header.rank; ++axis) {
        if (sizes[axis] != words[axis] || strides[axis] != words[header.rank + axis]) {
          return position;
        }
      }
      words += std::ptrdiff_t{2} * header.rank;
    }
    return objects.size();
  }

  PyObject* wrap(Memory memory, const Layout& layout, PyObject* alias) override {
    at::TensorBase tensor = to_torch(memory, layout);
    if (alias != nullptr && !unpack(alias)->is_inference()) {
      // As in eager, a view of an ordinary tensor is an ordinary tensor, even in inference mode.
      const c10::InferenceMode ordinary(false);
      tensor = to_torch(memory, layout);
      tensor.unsafeGetTensorImpl()->set_version_counter(unpack(alias)->version_counter());
    }
    return THPVariable_Wrap(std::move(tensor));
  }

  void mark_written(PyObject* tensor) override {
    c10::TensorImpl* written = unpack(tensor);
    if (!written->is_inference()) written->bump_version();
  }

  void raise(const std::exception_ptr& exception) override {
    torch::translate_exception_to_python(exception);
  }
};

}  // namespace
}  // namespace nock::python

nock::python::Bridge* nock_bridge() {
  static auto* const kBridge = new nock::python::TorchBridge();
  return kBridge;
}
