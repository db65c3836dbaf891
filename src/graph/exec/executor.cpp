#include "graph/exec/executor.h"

#include <algorithm>
#include <utility>

#include "tensor/layout.h"

namespace nock::graph {
namespace {

/// Turns an attribute into an argument for one run.
struct ArgumentMaker {
  std::span<const std::int64_t> symbols;
  std::span<const Tensor> operands;

  Argument operator()(const auto& constant) const { return {constant}; }
  Argument operator()(const Expr& size) const { return {size.evaluate(symbols)}; }
  Argument operator()(const Attribute::Operand& operand) const {
    return {&operands[operand.index]};
  }
  Argument operator()(const Attribute::List& attributes) const {
    Argument::List arguments;
    arguments.reserve(attributes.size());
    for (const Attribute& attribute : attributes) {
      arguments.push_back(std::visit(*this, attribute.value));
    }
    return {std::move(arguments)};
  }
};

/// The graph takes its inputs to be separate, so it would not see a write to one through another.
void refuse_overlap(const Plan& plan, std::span<const Memory> inputs) {
  const Graph& graph = plan.program->graph();
  const auto end_of = [&](int input) { return inputs[input].data + plan.input_bytes[input]; };
  for (const int written : plan.program->written_inputs) {
    for (int other = 0; other < std::ssize(inputs); ++other) {
      if (other == written || std::max(inputs[written].data, inputs[other].data) >=
                                  std::min(end_of(written), end_of(other))) {
        continue;
      }
      fail(ErrorKind::kValue, graph[graph.inputs()[written]].label(),
           " is written in place but shares memory with ", graph[graph.inputs()[other]].label(),
           "; pass a clone of one of them");
    }
  }
}

}  // namespace

void Executor::run(const Plan& plan, std::span<const Memory> inputs) {
  const Program& program = *plan.program;
  const Graph& graph = program.graph();
  if (inputs.size() != graph.inputs().size()) {
    fail(ErrorKind::kValue, "the graph has ", graph.inputs().size(), " inputs, not ",
         inputs.size());
  }
  release_outputs();
  if (std::ssize(addresses_) < graph.size()) {
    addresses_.resize(graph.size());
    storages_.resize(graph.size());
  }
  for (std::size_t position = 0; const ValueId input : graph.inputs()) {
    addresses_[input] = inputs[position].data;
    storages_[input] = inputs[position++].storage;
  }
  symbols_ = plan.symbols;
  refuse_overlap(plan, inputs);
  if (program.slices.size() > 1) symbols_ = late_symbols_ = plan.symbols;

  try {
    run_slice(program, 0, plan.first);
    for (int index = 1; index < std::ssize(program.slices); ++index) {
      late_plan_.make(program, index, symbols_);
      run_slice(program, index, late_plan_);
    }
  } catch (...) {
    release_outputs();
    throw;
  }
  outputs_ = program.slices.size() > 1 ? late_plan_.outputs : plan.first.outputs;
}

void Executor::run_slice(const Program& program, int index, const SlicePlan& plan) {
  std::byte* const arena = arena_.reserve(plan.arena_bytes);
  for (const auto& [buffer, offset] : plan.arena_offsets) addresses_[buffer] = arena + offset;

  auto bytes = plan.host_bytes.begin();
  std::size_t launched = 0;
  for (std::size_t position = 0; position < plan.runs.size(); ++position) {
    const MemoryPlan::ForRun& memory = program.memory.slices[index].runs[position];
    for (const HostBuffer& buffer : memory.allocate) own(buffer.buffer, host_.allocate(*bytes++));

    const auto [end, threads] = plan.runs[position];
    launcher_.launch(std::span(plan.launches).subspan(launched, end - launched), threads,
                     threads > 1 ? cpu::usable_threads(host_.threads()) : 1, addresses_.data(),
                     symbols_.data());
    launched = end;

    const Run& run = program.slices[index].runs[position];
    if (run.closing) run_closing(program, index, run, *run.closing);
    for (const ValueId buffer : memory.release) release(buffer);
  }
}

void Executor::run_closing(const Program& program, int slice, const Run& run, int step) {
  const Graph& graph = program.graph();
  const ValueId closing = program.schedule.steps[step].node;
  operands_.clear();
  for (const ValueId operand : graph[closing].operands) {
    operands_.push_back(tensor_of(program, operand));
  }
  const auto check_guards = [&] {
    if (run.gives.empty()) return;
    for (const Expr& guard : program.slices[slice + 1].guards) {
      if (guard.evaluate(symbols_) != 0) continue;
      fail(ErrorKind::kRuntime, "sizes that depend on the data do not fit the model: ",
           describe_failure(guard, symbols_));
    }
  };
  if (graph[closing].kind() == Kind::kItem) {
    for (const SymbolId id : run.gives) {
      late_symbols_[id] = *reinterpret_cast<const std::int64_t*>(operands_[0].memory.data);
    }
    return check_guards();
  }

  const Argument arguments =
      ArgumentMaker{symbols_, operands_}(graph[closing].attributes[1].as<Attribute::List>());
  program.actions[step].call->call(std::get<Argument::List>(arguments.value), results_);
  std::vector<ValueId> results = program.schedule.results_of(closing);
  std::erase_if(results, [&](ValueId value) { return graph[value].kind() != Kind::kResult; });
  for (const ValueId result : results) {
    bind_symbols(graph[result].type, returned_for(graph, result).layout, late_symbols_,
                 [&](SymbolId id) { return std::ranges::count(run.gives, id) > 0; });
  }
  check_guards();
  for (const ValueId result : results) adopt_result(graph, result);
  release_results();
}

Tensor& Executor::returned_for(const Graph& graph, ValueId result) {
  const std::int64_t position = graph[result].attributes[0].as_integer();
  if (position >= std::ssize(results_) || results_[position].memory.storage == nullptr ||
      results_[position].layout.rank != graph[result].type.rank()) {
    fail(ErrorKind::kRuntime, graph[graph[result].operands[0]].label(), " did not return ",
         graph[result].type, " as its result ", position, ", as it did when traced");
  }
  return results_[position];
}

void Executor::adopt_result(const Graph& graph, ValueId result) {
  Tensor& returned = returned_for(graph, result);
  Tensor expected;
  graph[result].type.evaluate(symbols_, expected.layout);
  if (!same_shape(returned.layout, expected.layout)) {
    fail(ErrorKind::kRuntime, graph[graph[result].operands[0]].label(), " returned ",
         returned.layout, ", but its trace gave ", expected.layout);
  }
  if (same_addressing(returned.layout, expected.layout)) {
    own(result, std::exchange(returned.memory, {}));
    return;
  }
  // An operator may choose other strides than its shape function foretold.
  expected.memory = host_.allocate(span_bytes(expected.layout));
  own(result, expected.memory);
  host_.copy(expected, returned);
}

Tensor Executor::tensor_of(const Program& program, ValueId value) const {
  const ValueId buffer = program.schedule.buffer[value];
  Tensor tensor;
  program.graph()[value].type.evaluate(symbols_, tensor.layout);
  const std::int64_t offset = program.graph().offset_of(value).evaluate(symbols_);
  tensor.memory = memory_at(buffer, offset * tensor.layout.dtype.bytes());
  return tensor;
}

void Executor::own(ValueId buffer, Memory memory) {
  addresses_[buffer] = memory.data;
  storages_[buffer] = memory.storage;
  owned_.push_back(buffer);
}

void Executor::release(ValueId buffer) noexcept {
  if (Storage* storage = std::exchange(storages_[buffer], nullptr)) host_.release(storage);
}

void Executor::release_results() noexcept {
  for (const Tensor& result : results_) {
    if (result.memory.storage != nullptr) host_.release(result.memory.storage);
  }
  results_.clear();
}

void Executor::release_outputs() noexcept {
  for (const ValueId buffer : owned_) release(buffer);
  owned_.clear();
  release_results();
  outputs_ = {};
}

}  // namespace nock::graph
