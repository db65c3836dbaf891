#include "graph/exec/program.h"

#include <algorithm>

#include "base/log.h"
#include "device/cpu/instruction_set.h"
#include "graph/ir/print.h"
#include "graph/ir/verify.h"
#include "graph/passes/copy_strided_operands.h"
#include "graph/passes/fuse.h"
#include "graph/passes/remove_dead_nodes.h"
#include "graph/passes/share_equal_nodes.h"
#include "jit/toolchain.h"
#include "op/own_library.h"

namespace nock::graph {
namespace {

jit::Source kernel_source(const std::string& text) {
  jit::Source source;
  source.text = text;
  // No flag here changes a result: NaN, infinities and signed zeros are IEEE's, and a product is
  // fused with a sum only where a header asks for it.
  source.compile_flags = {std::string(cpu::instruction_set().compiler_flag),
                          "-O2",
                          "-ffp-contract=off",
                          "-fno-math-errno",
                          "-fwrapv",
                          "-fno-strict-aliasing",
                          "-fvisibility=hidden",
                          "-Wno-psabi"};
  // With AVX-512, GCC 12.2 initialises a struct of four integers {x, x, x, 0} as {x, x, x, x} when
  // it may use one wide move for it.
  source.flags_if_accepted = {"-mmove-max=128", "-mstore-max=128"};
  return source;
}

bool is_fallback(const Node& node) {
  return node.kind() == Kind::kCall && !node.label().starts_with(op::OwnLibrary::kPrefix);
}

void link_steps(Program& program, const op::SearchOrder& libraries) {
  const Schedule& schedule = program.schedule;
  for (std::size_t position = 0; const Step& step : schedule.steps) {
    Program::Action& action = program.actions.emplace_back();
    const std::string& symbol = program.unit.entries[position++].symbol;
    if (schedule.is_kernel(step)) {
      action.kernel = reinterpret_cast<kernel::Kernel>(program.library->symbol(symbol.c_str()));
      for (const ValueId id : step.writes) action.writes.push_back(program.memory.region[id]);
      for (const ValueId id : step.reads) action.reads.push_back(program.memory.region[id]);
    } else if (schedule.graph[step.node].kind() == Kind::kCall) {
      action.call = op::find_operator(libraries, schedule.graph[step.node].label());
    }
  }
}

std::vector<int> find_written_inputs(const Schedule& schedule) {
  std::set<ValueId> written;
  for (const Step& step : schedule.steps) written.insert(step.writes.begin(), step.writes.end());
  std::vector<int> positions;
  for (int position = 0; const ValueId input : schedule.graph.inputs()) {
    if (written.contains(input)) positions.push_back(position);
    ++position;
  }
  return positions;
}

}  // namespace

std::shared_ptr<const Program> compile(const Graph& graph, const op::SearchOrder& libraries) {
  verify(graph);
  auto program = std::make_shared<Program>();
  program->schedule = fuse(remove_dead_nodes(share_equal_nodes(copy_strided_operands(graph))));
  log(LogLevel::kDebug, "graph:\n", program->graph());
  program->slices = slice(program->schedule);
  program->memory = plan_memory(program->schedule, program->slices);
  program->written_inputs = find_written_inputs(program->schedule);
  program->unit = write_unit(program->schedule);
  if (!program->unit.source.empty()) {
    log(LogLevel::kDebug, "generated code:\n", program->unit.source);
    jit::Built built = jit::build(kernel_source(program->unit.source));
    program->library = std::move(built.library);
    program->ran_compiler = built.compiled;
  }
  link_steps(*program, libraries);
  return program;
}

std::vector<std::string> fallback_operators(const Program& program) {
  std::set<std::string> names;
  for (ValueId value = 0; value < program.graph().size(); ++value) {
    const Node& node = program.graph()[value];
    if (is_fallback(node)) names.insert(node.label());
  }
  return {names.begin(), names.end()};
}

std::string describe(const Program& program) {
  const Graph& graph = program.graph();
  std::string text;
  for (int number = 0; const Slice& slice : program.slices) {
    text += concat("slice ", number++, '\n');
    for (const Expr& guard : slice.guards) text += concat("  guard ", guard, '\n');
    for (const Run& run : slice.runs) {
      for (const int step : run.kernels) {
        const Unit::Entry& entry = program.unit.entries[step];
        text += concat("  ", entry.symbol, ' ', entry.summary, '\n');
      }
      if (!run.closing) continue;
      const Node& node = graph[program.schedule.steps[*run.closing].node];
      text += is_fallback(node) ? "  fallback " : "  ";
      text += node.kind() == Kind::kCall ? node.label() : "item";
      if (!run.gives.empty()) text += concat(" gives ", join(run.gives, ", ", Expr::symbol));
      text += '\n';
    }
  }
  return text;
}

}  // namespace nock::graph
