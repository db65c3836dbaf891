/// Calls any operator that torch's dispatcher has, boxed.
#pragma once

#include <ATen/ScalarOps.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/GradMode.h>

#include <algorithm>

#include "nock/operator.h"
#include "tensors.h"

namespace nock::python {

/// Turns an argument into the value that a parameter of `type` takes.
struct Boxer {
  const c10::TypePtr& type;

  static c10::IValue box(const Argument& argument, const c10::TypePtr& type) {
    if (std::holds_alternative<std::monostate>(argument.value)) return {};
    const auto* optional = type->castRaw<c10::OptionalType>();
    return std::visit(Boxer{optional != nullptr ? optional->getElementType() : type},
                      argument.value);
  }

  c10::IValue number(const c10::Scalar& value) const {
    if (type->kind() == c10::TypeKind::FloatType) return value.toDouble();
    if (type->kind() != c10::TypeKind::TensorType) return value;
    // So marked, it is promoted as a Python number is.
    return at::native::wrapped_scalar_tensor(value);
  }

  c10::IValue operator()(std::monostate /*none*/) const { return {}; }
  c10::IValue operator()(bool value) const { return number(value); }
  c10::IValue operator()(double value) const { return number(value); }
  c10::IValue operator()(DType dtype) const { return to_scalar_type(dtype); }
  c10::IValue operator()(std::complex<double> value) const {
    return number(c10::complex<double>(value));
  }
  c10::IValue operator()(std::int64_t value) const {
    return type->kind() == c10::TypeKind::BoolType ? c10::IValue(value != 0) : number(value);
  }
  c10::IValue operator()(const std::string& text) const {
    if (type->kind() == c10::TypeKind::DeviceObjType) return c10::Device(text);
    return text;
  }
  c10::IValue operator()(const Tensor* given) const {
    const at::Tensor tensor(to_torch(given->memory, given->layout));
    // A number that the graph computed arrives in a tensor.
    return type->kind() == c10::TypeKind::TensorType ? tensor : number(tensor.item());
  }
  c10::IValue operator()(const Argument::List& elements) const {
    const c10::TypePtr& element_type = type->expectRef<c10::ListType>().getElementType();
    c10::impl::GenericList list(element_type);
    list.reserve(elements.size());
    for (const Argument& element : elements) list.push_back(box(element, element_type));
    return list;
  }
};

class AtenOperator final : public Operator {
 public:
  explicit AtenOperator(c10::OperatorHandle handle) : handle_(std::move(handle)) {}

  void call(std::span<const Argument> arguments, std::vector<Tensor>& results) const override {
    // The trace has already applied autocast, and has made sure that no gradient is needed.
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::autocast_dispatch_keyset);
    const c10::NoGradGuard no_gradients;
    const std::vector<c10::Argument>& parameters = handle_.schema().arguments();
    TORCH_CHECK(arguments.size() == parameters.size(), "wrong arguments for ", handle_.schema());
    torch::jit::Stack stack;
    stack.reserve(arguments.size());
    for (std::size_t position = 0; position < arguments.size(); ++position) {
      stack.push_back(Boxer::box(arguments[position], parameters[position].type()));
    }
    handle_.callBoxed(stack);
    for (const c10::IValue& result : stack) append(result, results);
  }

 private:
  void append(const c10::IValue& result, std::vector<Tensor>& results) const {
    if (result.isList()) {
      for (const c10::IValue& element : result.toListRef()) append(element, results);
      return;
    }
    Tensor& described = results.emplace_back();
    if (!result.isTensor() || !result.toTensor().defined()) return;
    at::Tensor tensor = result.toTensor();
    TORCH_CHECK(tensor.is_cpu() && tensor.layout() == at::kStrided && tensor.dim() <= kMaxRank,
                handle_.schema().name(), " returned a tensor that is not dense and on the CPU");
    if (tensor.is_conj() || tensor.is_neg() || tensor._is_zerotensor()) tensor = tensor.clone();
    described.layout.dtype = to_dtype(tensor.scalar_type());
    described.layout.rank = static_cast<int>(tensor.dim());
    std::ranges::copy(tensor.sizes(), described.layout.size.begin());
    std::ranges::copy(tensor.strides(), described.layout.stride.begin());
    described.memory = memory_of(*tensor.unsafeGetTensorImpl());
    c10::raw::intrusive_ptr::incref(to_torch(described.memory.storage));
  }

  c10::OperatorHandle handle_;
};

}  // namespace nock::python
