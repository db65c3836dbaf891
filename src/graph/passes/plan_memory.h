#pragma once

#include <vector>

#include "graph/passes/slice.h"

namespace nock::graph {

/// A region of the arena, shared by buffers that are never in use together. It is as large as the
/// largest of them, whatever the symbols turn out to be.
struct Slot {
  std::vector<ValueId> buffers;
  std::vector<Expr> sizes;  ///< In bytes, without repeats.
};

/// A buffer in the host's memory, because it leaves the arena's care: it is returned, an operator
/// sees it, or it outlives its slice.
struct HostBuffer {
  ValueId buffer;
  Expr bytes;
};

struct MemoryPlan {
  struct ForRun {
    std::vector<HostBuffer> allocate;  ///< Before the run.
    std::vector<ValueId> release;      ///< After its closing step.
  };
  struct ForSlice {
    std::vector<Slot> slots;
    std::vector<ForRun> runs;
  };

  std::vector<ForSlice> slices;
  /// For each buffer, a number that it shares with the buffers that may use the same addresses.
  std::vector<int> region;
};

MemoryPlan plan_memory(const Schedule& schedule, const std::vector<Slice>& slices);

}  // namespace nock::graph
