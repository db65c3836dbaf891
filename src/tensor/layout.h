#pragma once

#include <cstdint>
#include <ostream>

#include "nock/tensor.h"

namespace nock {

bool is_empty(const Layout& layout);

/// Bytes from the first element to just past the last. Strides must not be negative.
std::int64_t span_bytes(const Layout& layout);

/// Whether both have the same type and sizes.
bool same_shape(const Layout& a, const Layout& b);

/// Whether both put every element at the same place. Strides that are never stepped are ignored.
bool same_addressing(const Layout& a, const Layout& b);

/// Prints as `f32[2, 3]{3, 1}`.
std::ostream& operator<<(std::ostream& out, const Layout& layout);

}  // namespace nock
