#pragma once

#include <ostream>
#include <span>
#include <vector>

#include "graph/shape/symbols.h"
#include "nock/tensor.h"

namespace nock::graph {

using Sizes = std::vector<Expr>;

/// A layout with symbolic sizes and strides.
struct TensorType {
  DType dtype;
  Sizes sizes;
  Sizes strides;

  int rank() const { return static_cast<int>(sizes.size()); }
  /// Bytes from the first element to just past the last. It may be anything if there are none.
  Expr span_bytes() const;
  /// The distance, in elements, from the first element to the one at `index`.
  Expr offset_of(std::span<const Expr> index) const;
  void evaluate(std::span<const std::int64_t> symbols, Layout& layout) const;

  auto operator<=>(const TensorType&) const = default;
};

Sizes contiguous_strides(std::span<const Expr> sizes);

/// The axes that have more than one element, from the largest stride to the smallest.
std::vector<int> axes_in_memory_order(const TensorType& type, const Symbols& symbols);

/// Prints as `f32[s0, 3]`, followed by the strides in braces unless they are contiguous.
std::ostream& operator<<(std::ostream& out, const TensorType& type);

}  // namespace nock::graph
