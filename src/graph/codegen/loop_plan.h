#pragma once

#include <cstdint>
#include <vector>

#include "graph/passes/loop_nest.h"

namespace nock::graph {

/// How a loop nest is laid out as vector code:
///
///     for each row (the outer loops, flattened, and shared among threads)
///       for each vector of columns (the last outer loop, if that is the vector loop)
///         for each pass
///           for the inner loops (the last of which may be the vector loop)
///
/// Each term is computed in the outermost place that it can be. A term that needs a reduction's
/// result belongs to a later pass.
struct LoopPlan {
  enum class Level : std::uint8_t { kKernel, kRow, kColumn, kInner };

  struct Placement {
    Level level = Level::kKernel;
    bool is_vector = false;
    int pass = 0;
    /// For an inner term that a later pass loads back: the store that holds it, or `kSpilled`.
    TermId kept_in = kNotKept;
  };
  static constexpr TermId kNotKept = -1;
  static constexpr TermId kSpilled = -2;

  LoopPlan(const LoopNest& nest, const Symbols& symbols);

  bool has_columns() const { return vector_loop == row_loops && vector_loop < first_inner; }

  int row_loops;
  int first_inner;
  int vector_loop;  ///< -1 for scalar code.
  /// Whether rows and columns are walked in tiles, because some access is transposed.
  bool is_tiled = false;
  /// The type whose vectors fill a register.
  DType widest = kF32;
  std::vector<Placement> terms;
  /// The terms in each pass's inner loops, in order. The last pass may have none.
  std::vector<std::vector<TermId>> passes;
  /// A rough time for the whole nest on one thread.
  Expr picoseconds;
};

}  // namespace nock::graph
