#pragma once

#include <optional>
#include <vector>

#include "graph/passes/schedule.h"

namespace nock::graph {

/// Kernels that run back to back, in one parallel region, and the call or item that follows them.
/// Both hold positions among the schedule's steps.
struct Run {
  std::vector<int> kernels;
  std::optional<int> closing;
  /// The late symbols whose values the closing step gives. If there are any, the slice ends.
  std::vector<SymbolId> gives;
};

/// A stretch of the schedule whose sizes are all known when it starts.
struct Slice {
  std::vector<Run> runs;
  /// The guards whose last symbol became known just before this slice.
  std::vector<Expr> guards;
};

/// Cuts the schedule after each step at which data decides a size. There is always a last slice,
/// even if it has no steps, so that all symbols are known in it.
std::vector<Slice> slice(const Schedule& schedule);

}  // namespace nock::graph
