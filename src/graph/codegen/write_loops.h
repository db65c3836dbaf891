#pragma once

#include "graph/codegen/kernel_writer.h"
#include "graph/codegen/loop_plan.h"

namespace nock::graph {

/// The body of a kernel that runs its thread's share of the nest. For a product's nest it is the
/// body of an epilogue, which is given `tile`, `rows` and `columns`.
Code write_loops(const LoopNest& nest, const LoopPlan& plan, KernelOperands& operands);

}  // namespace nock::graph
