#include "graph/passes/slice.h"

#include <algorithm>
#include <utility>

#include "graph/ir/verify.h"

namespace nock::graph {

std::vector<Slice> slice(const Schedule& schedule) {
  const Graph& graph = schedule.graph;
  std::vector<Slice> slices(1);
  std::vector<std::size_t> known_from(graph.symbols().all().size());
  Run run;
  for (int position = 0; position < std::ssize(schedule.steps); ++position) {
    const Step& step = schedule.steps[position];
    if (schedule.is_kernel(step)) {
      run.kernels.push_back(position);
      continue;
    }
    run.closing = position;
    std::vector<ValueId> givers = schedule.results_of(step.node);
    givers.push_back(step.node);
    for (const ValueId giver : givers) {
      for (const SymbolId id : symbols_given_by(graph[giver])) {
        if (graph.symbols().all()[id].hint || known_from[id] > 0) continue;
        known_from[id] = slices.size();
        run.gives.push_back(id);
      }
    }
    const bool ends_slice = !run.gives.empty();
    slices.back().runs.push_back(std::exchange(run, {}));
    if (ends_slice) slices.emplace_back();
  }
  if (!run.kernels.empty()) slices.back().runs.push_back(std::move(run));

  for (const Expr& guard : graph.symbols().guards()) {
    std::size_t first = 0;
    guard.for_each_symbol([&](SymbolId id) { first = std::max(first, known_from[id]); });
    slices[first].guards.push_back(guard);
  }
  return slices;
}

}  // namespace nock::graph
