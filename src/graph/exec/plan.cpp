#include "graph/exec/plan.h"

#include <algorithm>

#include "device/cpu/memory.h"
#include "tensor/layout.h"

namespace nock::graph {
namespace {

/// The least work that is worth a thread of its own: it pays for a barrier, and for the trip of its
/// operands between caches.
constexpr std::int64_t kPicosecondsPerPart = 500'000;
/// What a parallel region must be expected to save. Starting and ending one takes about a third of
/// this, and the estimates are high for weights that stay in cache.
constexpr std::int64_t kPicosecondsPerRegion = 6'000'000;
constexpr std::int64_t kBriefPicoseconds = 20'000'000;
constexpr std::int64_t kMostParts = 1024;

/// A guard that overflows or divides by zero fails, so that a new trace meets the model's own
/// error.
bool holds(const Expr& guard, std::span<const std::int64_t> symbols) {
  try {
    return guard.evaluate(symbols) != 0;
  } catch (const Error&) {
    return false;
  }
}

/// The regions that launches have touched since the threads last met.
class Unfinished {
 public:
  /// Returns whether the threads must meet first. Work on the first thread alone needs no meeting
  /// with other work on that thread alone.
  bool add(const Program::Action& action, bool is_shared) {
    const bool waits = std::ranges::any_of(launches_, [&](const auto& earlier) {
      return (is_shared || earlier.second) && conflict(*earlier.first, action);
    });
    // Past a few launches, another meeting costs less than a longer search.
    if (waits || launches_.size() == kMostLaunches) {
      launches_.assign(1, {&action, is_shared});
      return true;
    }
    launches_.emplace_back(&action, is_shared);
    return false;
  }

 private:
  static constexpr std::size_t kMostLaunches = 32;

  static bool conflict(const Program::Action& a, const Program::Action& b) {
    const auto meet = [](const std::vector<int>& x, const std::vector<int>& y) {
      return std::ranges::find_first_of(x, y) != x.end();
    };
    return meet(a.writes, b.reads) || meet(a.writes, b.writes) || meet(a.reads, b.writes);
  }

  std::vector<std::pair<const Program::Action*, bool>> launches_;
};

}  // namespace

void SlicePlan::plan_run(const Program& program, const Run& run,
                         std::span<const std::int64_t> symbols) {
  const std::size_t first = launches.size();
  int threads = 1;
  std::int64_t saved = 0;
  for (const int step : run.kernels) {
    const KernelFacts& facts = program.unit.entries[step].facts;
    const bool is_empty = facts.elements.evaluate(symbols) == 0;
    const std::int64_t time = is_empty ? 0 : facts.picoseconds.evaluate(symbols);
    const auto parts = static_cast<int>(
        facts.is_divisible ? std::clamp(time / kPicosecondsPerPart, std::int64_t{1}, kMostParts)
                           : 1);
    launches.push_back(
        {program.actions[step].kernel, facts.operands.data(), is_empty ? 0 : parts, false});
    threads = std::max(threads, parts);
    picoseconds += time;
    if (parts > 1) saved += (time - kPicosecondsPerPart) / 2;
  }
  if (saved < kPicosecondsPerRegion) threads = 1;
  if (threads > 1) {
    Unfinished unfinished;
    for (std::size_t position = first; const int step : run.kernels) {
      Launch& launch = launches[position++];
      launch.waits = unfinished.add(program.actions[step], launch.parts > 1);
    }
  }
  runs.push_back({launches.size(), threads});
}

void SlicePlan::make(const Program& program, int index, std::span<const std::int64_t> symbols) {
  runs.clear();
  launches.clear();
  host_bytes.clear();
  arena_offsets.clear();
  outputs.clear();
  arena_bytes = picoseconds = 0;
  const auto bytes_of = [&](const Expr& size) {
    return std::max<std::int64_t>(size.evaluate(symbols), 0);
  };

  const MemoryPlan::ForSlice& memory = program.memory.slices[index];
  for (const Slot& slot : memory.slots) {
    std::int64_t largest = 0;
    for (const Expr& size : slot.sizes) largest = std::max(largest, bytes_of(size));
    for (const ValueId buffer : slot.buffers) arena_offsets.emplace_back(buffer, arena_bytes);
    arena_bytes += cpu::round_up(largest, cpu::kCacheLine);
  }
  for (const MemoryPlan::ForRun& run : memory.runs) {
    for (const HostBuffer& buffer : run.allocate) host_bytes.push_back(bytes_of(buffer.bytes));
  }
  for (const Run& run : program.slices[index].runs) plan_run(program, run, symbols);

  if (index + 1 < std::ssize(program.slices)) return;
  const Graph& graph = program.graph();
  for (const ValueId value : graph.outputs()) {
    Output& output = outputs.emplace_back();
    graph[value].type.evaluate(symbols, output.layout);
    output.buffer = program.schedule.buffer[value];
    output.byte_offset = graph.offset_of(value).evaluate(symbols) * output.layout.dtype.bytes();
  }
}

std::string describe_failure(const Expr& guard, std::span<const std::int64_t> symbols) {
  std::set<SymbolId> used;
  guard.for_each_symbol([&](SymbolId id) { used.insert(id); });
  return concat("the guard ", guard, " fails for ",
                join(used, ", ", [&](SymbolId id) { return concat('s', id, " = ", symbols[id]); }));
}

std::unique_ptr<Plan> make_plan(const std::shared_ptr<const Program>& program,
                                std::span<const Layout> inputs, std::string* why) {
  const Graph& graph = program->graph();
  const auto type_of = [&](std::size_t input) -> auto& {
    return graph[graph.inputs()[input]].type;
  };
  const auto mismatch = [&](std::size_t input) {
    if (why != nullptr) {
      *why = concat(graph[graph.inputs()[input]].label(), " is ", inputs[input], ", not ",
                    type_of(input));
    }
    return nullptr;
  };
  if (inputs.size() > graph.inputs().size()) fail(ErrorKind::kValue, "too many inputs");

  std::vector<std::int64_t> symbols(graph.symbols().all().size());
  for (std::size_t input = inputs.size(); input-- > 0;) {
    if (inputs[input].rank != type_of(input).rank()) return mismatch(input);
    bind_symbols(type_of(input), inputs[input], symbols, [](SymbolId) { return true; });
  }
  for (const Expr& guard : program->slices.front().guards) {
    if (holds(guard, symbols)) continue;
    if (why != nullptr) *why = describe_failure(guard, symbols);
    return nullptr;
  }
  for (std::size_t input = 0; input < inputs.size(); ++input) {
    Layout expected;
    type_of(input).evaluate(symbols, expected);
    if (!same_addressing(inputs[input], expected)) return mismatch(input);
  }

  auto plan = std::make_unique<Plan>(Plan{program, std::move(symbols), {}});
  plan->first.make(*program, 0, plan->symbols);
  if (!program->written_inputs.empty()) {
    for (std::size_t input = 0; input < graph.inputs().size(); ++input) {
      Layout layout;
      type_of(input).evaluate(plan->symbols, layout);
      plan->input_bytes.push_back(span_bytes(layout));
    }
  }
  const std::vector<Run>& runs = program->slices.front().runs;
  plan->is_brief =
      plan->first.picoseconds < kBriefPicoseconds && (runs.empty() || !runs.front().closing);
  return plan;
}

}  // namespace nock::graph
