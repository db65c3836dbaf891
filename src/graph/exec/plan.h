#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/exec/program.h"

namespace nock::graph {

/// Every decision about one slice that depends on sizes.
struct SlicePlan {
  struct Launch {
    kernel::Kernel kernel;
    const std::int32_t* operands;
    /// How many threads it could keep busy.
    int parts;
    /// Whether the threads must meet before it.
    bool waits;
  };
  struct RunPlan {
    std::size_t launches_end;
    /// The most threads that a launch wants, or 1 if a parallel region would not pay.
    int threads;
  };

  /// Replaces the contents with the plan of `program`'s slice `index`.
  void make(const Program& program, int index, std::span<const std::int64_t> symbols);

  std::vector<RunPlan> runs;
  std::vector<Launch> launches;
  /// The size of each host buffer that the runs allocate, in order.
  std::vector<std::int64_t> host_bytes;
  std::vector<std::pair<ValueId, std::int64_t>> arena_offsets;
  std::int64_t arena_bytes = 0;
  std::int64_t picoseconds = 0;

  struct Output {
    ValueId buffer;
    std::int64_t byte_offset;
    Layout layout;
  };
  std::vector<Output> outputs;  ///< Only in the last slice.

 private:
  void plan_run(const Program& program, const Run& run, std::span<const std::int64_t> symbols);
};

/// A program, ready to run on inputs of one set of layouts. It never changes.
struct Plan {
  std::shared_ptr<const Program> program;
  std::vector<std::int64_t> symbols;
  SlicePlan first;
  /// How far each input reaches. Only a program that writes to one needs it.
  std::vector<std::int64_t> input_bytes = {};
  /// Whether a run takes so little time that handing over a lock around it would cost more.
  bool is_brief = false;
};

/// Checks the program's guards on its first inputs. The caller vouches for any others, which must
/// have no symbols. Returns null if a guard fails, and then says which in `why`, if it is given.
std::unique_ptr<Plan> make_plan(const std::shared_ptr<const Program>& program,
                                std::span<const Layout> inputs, std::string* why = nullptr);

/// Gives each of `wanted` that stands alone in `type` its value in `layout`.
template <class Wanted>
void bind_symbols(const TensorType& type, const Layout& layout, std::span<std::int64_t> symbols,
                  Wanted wanted) {
  const auto bind = [&](const Expr& expr, std::int64_t value) {
    if (const auto id = expr.as_symbol(); id && wanted(*id)) symbols[*id] = value;
  };
  // Sizes come last and win, since the stride of an axis with one element means nothing.
  for (int axis = 0; axis < layout.rank; ++axis) bind(type.strides[axis], layout.stride[axis]);
  for (int axis = 0; axis < layout.rank; ++axis) bind(type.sizes[axis], layout.size[axis]);
}

/// A failed guard, with the values of its symbols.
std::string describe_failure(const Expr& guard, std::span<const std::int64_t> symbols);

}  // namespace nock::graph
