#pragma once

#include <span>
#include <vector>

#include "graph/exec/launcher.h"

namespace nock::graph {

/// What one call needs for itself: an arena, scratch memory and a table of addresses. It runs any
/// program, for one thread at a time, and allocates only what the host must own.
class Executor {
 public:
  explicit Executor(Host& host) : host_(host) {}
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor() { release_outputs(); }

  /// Runs the plan on inputs that have the layouts it was made for, which the caller keeps alive.
  /// After a failure, writes to inputs that came before it have happened.
  void run(const Plan& plan, std::span<const Memory> inputs);

  /// The last run's outputs, until `release_outputs` or the next run. Retain a storage to keep it.
  std::size_t output_count() const { return outputs_.size(); }
  const Layout& output_layout(std::size_t position) const { return outputs_[position].layout; }
  Memory output_memory(std::size_t position) const {
    return memory_at(outputs_[position].buffer, outputs_[position].byte_offset);
  }
  void release_outputs() noexcept;

 private:
  void run_slice(const Program& program, int index, const SlicePlan& plan);
  void run_closing(const Program& program, int slice, const Run& run, int step);
  Tensor& returned_for(const Graph& graph, ValueId result);
  void adopt_result(const Graph& graph, ValueId result);
  void own(ValueId buffer, Memory memory);
  void release(ValueId buffer) noexcept;
  void release_results() noexcept;
  Memory memory_at(ValueId buffer, std::int64_t byte_offset) const {
    return {storages_[buffer], static_cast<std::byte*>(addresses_[buffer]) + byte_offset};
  }
  Tensor tensor_of(const Program& program, ValueId value) const;

  Host& host_;
  Launcher launcher_;
  cpu::Workspace arena_;
  std::vector<void*> addresses_;
  std::vector<Storage*> storages_;
  /// The buffers whose storage this run was given a reference to. Released ones have none.
  std::vector<ValueId> owned_;
  std::span<const std::int64_t> symbols_;
  std::span<const SlicePlan::Output> outputs_;

  // Only programs that call operators, or have late symbols, use these.
  std::vector<std::int64_t> late_symbols_;
  SlicePlan late_plan_;
  std::vector<Tensor> operands_;
  std::vector<Tensor> results_;
};

}  // namespace nock::graph
