#include "graph/shape/tensor_type.h"

#include <algorithm>

#include "base/text.h"
#include "tensor/dtype.h"

namespace nock::graph {

Expr TensorType::span_bytes() const {
  if (std::ranges::count(sizes, Expr(0)) > 0) return 0;
  Expr last = 0;
  for (int axis = 0; axis < rank(); ++axis) last = last + (sizes[axis] - 1) * strides[axis];
  return (last + 1) * dtype.bytes();
}

Expr TensorType::offset_of(std::span<const Expr> index) const {
  Expr offset = 0;
  for (int axis = 0; axis < std::ssize(index); ++axis) {
    offset = offset + index[axis] * strides[axis];
  }
  return offset;
}

void TensorType::evaluate(std::span<const std::int64_t> symbols, Layout& layout) const {
  layout.dtype = dtype;
  layout.rank = rank();
  for (int axis = 0; axis < layout.rank; ++axis) {
    layout.size[axis] = sizes[axis].evaluate(symbols);
    layout.stride[axis] = strides[axis].evaluate(symbols);
  }
}

Sizes contiguous_strides(std::span<const Expr> sizes) {
  Sizes strides(sizes.size(), 1);
  for (auto axis = std::ssize(sizes) - 1; axis > 0; --axis) {
    strides[axis - 1] = strides[axis] * sizes[axis];
  }
  return strides;
}

std::vector<int> axes_in_memory_order(const TensorType& type, const Symbols& symbols) {
  std::vector<int> axes;
  for (int axis = 0; axis < type.rank(); ++axis) {
    if (type.sizes[axis] != 1) axes.push_back(axis);
  }
  std::ranges::stable_sort(axes, std::greater<>(),
                           [&](int axis) { return symbols.estimate(type.strides[axis]); });
  return axes;
}

std::ostream& operator<<(std::ostream& out, const TensorType& type) {
  out << type.dtype << '[' << join(type.sizes, ", ") << ']';
  if (type.strides != contiguous_strides(type.sizes)) out << '{' << join(type.strides, ", ") << '}';
  return out;
}

}  // namespace nock::graph
