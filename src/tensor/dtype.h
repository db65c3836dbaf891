#pragma once

#include <optional>
#include <ostream>
#include <string_view>

#include "nock/tensor.h"

namespace nock {

/// The short name, such as `f32`.
std::string_view name_of(DType dtype);
std::optional<DType> find_dtype(std::string_view name);
std::ostream& operator<<(std::ostream& out, DType dtype);

/// Whether generated code can load and store the type. Others only pass between operators.
bool is_native(DType dtype);
bool is_floating(DType dtype);
/// The type that arithmetic on a native type happens in: f32 for half types, i32 for narrow ones.
DType compute_type(DType dtype);

}  // namespace nock
