#include "tensor/dtype.h"

#include <algorithm>
#include <iterator>

namespace nock {
namespace {

struct Entry {
  std::string_view name;
  DType dtype;
  bool native = false;
};

constexpr Entry kTypes[] = {
    {"f32", kF32, true},
    {"f64", kF64, true},
    {"f16", {kDLFloat, 16}, true},
    {"bf16", {kDLBfloat, 16}, true},
    {"bool", kBool, true},
    {"u8", {kDLUInt, 8}, true},
    {"i8", {kDLInt, 8}, true},
    {"i16", {kDLInt, 16}, true},
    {"i32", kI32, true},
    {"i64", kI64, true},
    {"u16", {kDLUInt, 16}},
    {"u32", {kDLUInt, 32}},
    {"u64", {kDLUInt, 64}},
    {"c32", {kDLComplex, 32}},
    {"c64", {kDLComplex, 64}},
    {"c128", {kDLComplex, 128}},
    {"f8e4m3fn", {kDLFloat8_e4m3fn, 8}},
    {"f8e4m3fnuz", {kDLFloat8_e4m3fnuz, 8}},
    {"f8e5m2", {kDLFloat8_e5m2, 8}},
    {"f8e5m2fnuz", {kDLFloat8_e5m2fnuz, 8}},
    {"f8e8m0fnu", {kDLFloat8_e8m0fnu, 8}},
};

const Entry& entry_of(DType dtype) {
  static constexpr Entry kUnknown{"none", {}};
  const auto* found = std::ranges::find(kTypes, dtype, &Entry::dtype);
  return found == std::end(kTypes) ? kUnknown : *found;
}

}  // namespace

std::string_view name_of(DType dtype) { return entry_of(dtype).name; }

std::optional<DType> find_dtype(std::string_view name) {
  const auto* found = std::ranges::find(kTypes, name, &Entry::name);
  if (found == std::end(kTypes)) return std::nullopt;
  return found->dtype;
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << name_of(dtype); }

bool is_native(DType dtype) { return entry_of(dtype).native; }

bool is_floating(DType dtype) { return dtype.code == kDLFloat || dtype.code == kDLBfloat; }

DType compute_type(DType dtype) {
  if (dtype == kBool || dtype.bits >= 32) return dtype;
  return is_floating(dtype) ? kF32 : kI32;
}

}  // namespace nock
