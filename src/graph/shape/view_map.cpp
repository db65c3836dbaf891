#include "graph/shape/view_map.h"

#include <algorithm>

namespace nock::graph {

std::optional<ViewMap> ViewMap::find(const TensorType& view, const Expr& offset,
                                     const TensorType& base, const Symbols& symbols) {
  if (view.dtype != base.dtype) return std::nullopt;
  const std::vector<int> axes = axes_in_memory_order(base, symbols);
  Expr dense_stride = 1;
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    if (base.strides[*axis] != dense_stride) return std::nullopt;
    dense_stride = dense_stride * base.sizes[*axis];
  }

  // Estimates only guess the map. It is right if it gives the view's addresses and stays inside
  // each axis, since the base has one index for each address.
  ViewMap map;
  map.origin_.resize(base.rank());
  Expr rest = offset;
  for (const int axis : axes) {
    if (symbols.estimate(rest) < symbols.estimate(base.strides[axis])) continue;
    const Expr::Division division = rest.divide(base.strides[axis]);
    map.origin_[axis] = division.quotient;
    rest = division.remainder;
  }
  if (rest != 0) return std::nullopt;

  Sizes last = map.origin_;
  for (int view_axis = 0; view_axis < view.rank(); ++view_axis) {
    const Expr& stride = view.strides[view_axis];
    if (view.sizes[view_axis] == 1 || stride == 0) continue;
    const auto axis = std::ranges::find_if(
        axes, [&](int candidate) { return stride.divide(base.strides[candidate]).remainder == 0; });
    if (axis == axes.end()) return std::nullopt;
    const Expr length = stride.divide(base.strides[*axis]).quotient;
    if (!symbols.proves_at_most(0, length)) return std::nullopt;
    map.steps_.push_back({view_axis, *axis, length});
    last[*axis] = last[*axis] + length * (view.sizes[view_axis] - 1);
  }
  const bool inside = std::ranges::all_of(axes, [&](int axis) {
    return symbols.proves_at_most(0, map.origin_[axis]) &&
           symbols.proves_at_most(last[axis] + 1, base.sizes[axis]);
  });
  return inside ? std::optional(std::move(map)) : std::nullopt;
}

Sizes ViewMap::base_index(std::span<const Expr> view_index) const {
  Sizes index = origin_;
  for (const Step& step : steps_) {
    index[step.base_axis] = index[step.base_axis] + step.length * view_index[step.view_axis];
  }
  return index;
}

}  // namespace nock::graph
