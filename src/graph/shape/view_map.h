#pragma once

#include <optional>
#include <span>
#include <vector>

#include "graph/shape/tensor_type.h"

namespace nock::graph {

/// A view written as an affine map from its own index to its base's. Where one exists, the base
/// can be computed right where the view is read, and need never be stored.
class ViewMap {
 public:
  /// Returns nothing where the map is not affine, as when a view merges axes, or is not provably
  /// so.
  static std::optional<ViewMap> find(const TensorType& view, const Expr& offset,
                                     const TensorType& base, const Symbols& symbols);

  Sizes base_index(std::span<const Expr> view_index) const;

 private:
  struct Step {
    int view_axis;
    int base_axis;
    Expr length;
  };

  Sizes origin_;
  std::vector<Step> steps_;
};

}  // namespace nock::graph
