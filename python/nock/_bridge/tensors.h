/// Converts between torch's tensors and Nock's descriptions of them.
#pragma once

#include <ATen/core/Tensor.h>

#include <array>
#include <optional>
#include <utility>

#include "nock/tensor.h"

namespace nock::python {

inline constexpr std::pair<at::ScalarType, DType> kScalarTypes[] = {
    {at::kFloat, kF32},
    {at::kLong, kI64},
    {at::kBFloat16, {kDLBfloat, 16}},
    {at::kHalf, {kDLFloat, 16}},
    {at::kBool, kBool},
    {at::kDouble, kF64},
    {at::kInt, kI32},
    {at::kShort, {kDLInt, 16}},
    {at::kChar, {kDLInt, 8}},
    {at::kByte, {kDLUInt, 8}},
    {at::kUInt16, {kDLUInt, 16}},
    {at::kUInt32, {kDLUInt, 32}},
    {at::kUInt64, {kDLUInt, 64}},
    {at::kComplexHalf, {kDLComplex, 32}},
    {at::kComplexFloat, {kDLComplex, 64}},
    {at::kComplexDouble, {kDLComplex, 128}},
    {at::kFloat8_e4m3fn, {kDLFloat8_e4m3fn, 8}},
    {at::kFloat8_e4m3fnuz, {kDLFloat8_e4m3fnuz, 8}},
    {at::kFloat8_e5m2, {kDLFloat8_e5m2, 8}},
    {at::kFloat8_e5m2fnuz, {kDLFloat8_e5m2fnuz, 8}},
    {at::kFloat8_e8m0fnu, {kDLFloat8_e8m0fnu, 8}},
};

/// No type, for one that Nock does not know.
inline DType to_dtype(at::ScalarType type) {
  static constexpr auto kByPosition = [] {
    std::array<DType, static_cast<int>(at::ScalarType::NumOptions)> table{};
    for (const auto& [scalar_type, dtype] : kScalarTypes) {
      table[static_cast<int>(scalar_type)] = dtype;
    }
    return table;
  }();
  return kByPosition[static_cast<int>(type)];
}

inline at::ScalarType to_scalar_type(DType wanted) {
  for (const auto& [scalar_type, dtype] : kScalarTypes) {
    if (dtype == wanted) return scalar_type;
  }
  TORCH_CHECK(false, "torch has no such type");
}

inline c10::StorageImpl* to_torch(Storage* storage) {
  return reinterpret_cast<c10::StorageImpl*>(storage);
}

/// Borrows the memory of a dense CPU tensor.
inline Memory memory_of(const c10::TensorImpl& tensor) {
  c10::StorageImpl* storage = tensor.unsafe_storage().unsafeGetStorageImpl();
  return {reinterpret_cast<Storage*>(storage),
          static_cast<std::byte*>(storage->mutable_data()) +
              tensor.storage_offset() * static_cast<std::int64_t>(tensor.itemsize())};
}

inline at::TensorBase to_torch(Memory memory, const Layout& layout) {
  c10::StorageImpl* storage = to_torch(memory.storage);
  auto tensor = at::detail::make_tensor_base<c10::TensorImpl>(
      c10::Storage(c10::intrusive_ptr<c10::StorageImpl>::reclaim_copy(storage)),
      c10::DispatchKeySet(c10::DispatchKey::CPU),
      c10::scalarTypeToTypeMeta(to_scalar_type(layout.dtype)));
  const std::int64_t bytes = memory.data - static_cast<const std::byte*>(storage->data());
  TORCH_CHECK(bytes == 0 || bytes % layout.dtype.bytes() == 0, "a view of ", tensor.scalar_type(),
              " cannot start ", bytes, " bytes into its storage");
  tensor.unsafeGetTensorImpl()->set_sizes_and_strides(
      c10::IntArrayRef(layout.size.data(), layout.rank),
      c10::IntArrayRef(layout.stride.data(), layout.rank),
      bytes == 0 ? 0 : bytes / layout.dtype.bytes());
  return tensor;
}

}  // namespace nock::python
