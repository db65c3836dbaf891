#pragma once

#include <dlpack/dlpack.h>

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>

namespace nock {

/// An element type, in DLPack's terms.
struct DType {
  std::uint8_t code = kDLOpaqueHandle;
  std::uint8_t bits = 0;

  constexpr std::int64_t bytes() const { return bits / 8; }
  auto operator<=>(const DType&) const = default;
};

inline constexpr DType kBool{kDLBool, 8};
inline constexpr DType kI32{kDLInt, 32};
inline constexpr DType kI64{kDLInt, 64};
inline constexpr DType kF32{kDLFloat, 32};
inline constexpr DType kF64{kDLFloat, 64};

inline constexpr int kMaxRank = 32;

/// Sizes and strides, in elements. Entries past `rank` are unset.
struct Layout {
  DType dtype;
  int rank = 0;
  std::array<std::int64_t, kMaxRank> size;
  std::array<std::int64_t, kMaxRank> stride;

  std::span<const std::int64_t> sizes() const { return std::span(size).first(rank); }
  std::span<const std::int64_t> strides() const { return std::span(stride).first(rank); }
};

/// A counted block of memory. Only its host knows what is inside.
struct Storage;

/// An address, and the storage that keeps it valid.
struct Memory {
  Storage* storage = nullptr;
  std::byte* data = nullptr;
};

/// A plain description of a tensor. Whoever passes one says who owns the storage.
struct Tensor {
  Memory memory;
  Layout layout;
};

/// The framework whose tensors Nock runs on. Any thread may call any method.
class Host {
 public:
  virtual ~Host() = default;

  /// Memory from the host's own allocator. The caller owns one reference to its storage.
  virtual Memory allocate(std::int64_t bytes) = 0;
  virtual void retain(Storage* storage) noexcept = 0;
  virtual void release(Storage* storage) noexcept = 0;
  /// Copies between tensors of the same type and sizes.
  virtual void copy(const Tensor& to, const Tensor& from) = 0;
  /// How many threads the calling thread may use.
  virtual int threads() = 0;
};

}  // namespace nock
