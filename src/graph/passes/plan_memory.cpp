#include "graph/passes/plan_memory.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace nock::graph {
namespace {

/// Where a step runs.
struct Moment {
  int slice = 0;
  int run = 0;
  int step = -1;
};

struct Lifetime {
  Moment first;
  Moment last;
  bool seen_by_operator = false;
  bool returned = false;
};

std::map<ValueId, Lifetime> find_lifetimes(const Schedule& schedule,
                                           const std::vector<Slice>& slices) {
  std::map<ValueId, Lifetime> lifetimes;
  const auto visit = [&](Moment moment) {
    const Step& step = schedule.steps[moment.step];
    for (const auto* buffers : {&step.reads, &step.writes}) {
      for (const ValueId buffer : *buffers) {
        Lifetime& lifetime = lifetimes.try_emplace(buffer, Lifetime{moment, moment}).first->second;
        lifetime.last = moment;
        if (step.node >= 0 && schedule.graph[step.node].kind() == Kind::kCall) {
          lifetime.seen_by_operator = true;
        }
      }
    }
  };
  for (int slice = 0; slice < std::ssize(slices); ++slice) {
    for (int position = 0; const Run& run : slices[slice].runs) {
      for (const int step : run.kernels) visit({slice, position, step});
      if (run.closing) visit({slice, position, *run.closing});
      ++position;
    }
  }
  for (const ValueId input : schedule.graph.inputs()) lifetimes.erase(input);
  return lifetimes;
}

/// Gives out one slice's slots, in the order in which buffers come into use.
class SlotAssigner {
 public:
  SlotAssigner(const Symbols& symbols, std::vector<Slot>& slots)
      : symbols_(symbols), slots_(slots) {}

  const Slot& assign(ValueId buffer, const Expr& bytes, const Lifetime& lifetime) {
    while (!busy_.empty() && busy_.begin()->first < lifetime.first.step) {
      free_.insert(busy_.begin()->second);
      busy_.erase(busy_.begin());
    }
    // The smallest free slot that fits, or else the largest, which then grows the least.
    const std::int64_t estimate = symbols_.estimate(bytes);
    Sized chosen{estimate, slots_.size()};
    if (free_.empty()) {
      slots_.emplace_back();
    } else {
      auto best = free_.lower_bound({estimate, 0});
      if (best == free_.end()) --best;
      chosen = {std::max(estimate, best->first), best->second};
      free_.erase(best);
    }
    busy_.emplace(lifetime.last.step, chosen);
    Slot& slot = slots_[chosen.second];
    slot.buffers.push_back(buffer);
    if (std::ranges::count(slot.sizes, bytes) == 0) slot.sizes.push_back(bytes);
    return slot;
  }

 private:
  /// A slot's estimated size, and its position.
  using Sized = std::pair<std::int64_t, std::size_t>;

  const Symbols& symbols_;
  std::vector<Slot>& slots_;
  std::set<Sized> free_;
  std::multimap<int, Sized> busy_;  ///< By the last step that uses the slot.
};

}  // namespace

MemoryPlan plan_memory(const Schedule& schedule, const std::vector<Slice>& slices) {
  const Graph& graph = schedule.graph;
  MemoryPlan plan;
  plan.region.resize(graph.size());
  std::iota(plan.region.begin(), plan.region.end(), 0);
  plan.slices.resize(slices.size());
  std::vector<SlotAssigner> assigners;
  for (std::size_t slice = 0; slice < slices.size(); ++slice) {
    plan.slices[slice].runs.resize(slices[slice].runs.size());
    assigners.emplace_back(graph.symbols(), plan.slices[slice].slots);
  }

  std::map<ValueId, Lifetime> lifetimes = find_lifetimes(schedule, slices);
  for (const ValueId output : graph.outputs()) {
    const auto found = lifetimes.find(schedule.buffer[output]);
    if (found != lifetimes.end()) found->second.returned = true;
  }
  std::vector<std::pair<ValueId, Lifetime>> ordered(lifetimes.begin(), lifetimes.end());
  std::ranges::stable_sort(ordered, {}, [](const auto& entry) { return entry.second.first.step; });

  for (const auto& [buffer, life] : ordered) {
    const Expr bytes = graph[buffer].type.span_bytes();
    if (!life.returned && !life.seen_by_operator && life.first.slice == life.last.slice) {
      plan.region[buffer] = assigners[life.first.slice].assign(buffer, bytes, life).buffers.front();
      continue;
    }
    if (graph[buffer].kind() != Kind::kResult) {
      plan.slices[life.first.slice].runs[life.first.run].allocate.push_back({buffer, bytes});
    }
    if (!life.returned) plan.slices[life.last.slice].runs[life.last.run].release.push_back(buffer);
  }
  return plan;
}

}  // namespace nock::graph
