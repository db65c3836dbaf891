#include "graph/passes/fuse.h"

#include <algorithm>

#include "graph/passes/lower_to_loops.h"

namespace nock::graph {
namespace {

using Op = Term::Op;

/// Past this, registers run out and the compiler's time grows faster than the kernel.
constexpr std::size_t kMaxTerms = 200;
/// A reduction to one value runs on one thread, so larger loops stay out of its kernel.
constexpr std::int64_t kMaxSerialElements = 16384;

class Fuser {
 public:
  explicit Fuser(Graph graph)
      : storage_(choose_storage(graph)),
        schedule_{std::move(graph), storage_.buffer, {}},
        last_read_(storage_.buffer.size(), -1),
        last_write_(storage_.buffer.size(), -1) {}

  Schedule fuse() && {
    for (ValueId value = 0; value < graph().size(); ++value) {
      const Kind kind = graph()[value].kind();
      if (kind == Kind::kAttention || kind == Kind::kCall || kind == Kind::kItem) {
        append(value, LoopNest());
      } else if (storage_.buffer[value] >= 0) {
        add_stages(value);
      }
    }
    remove_unread_stores();
    return std::move(schedule_);
  }

 private:
  const Graph& graph() const { return schedule_.graph; }

  void add_stages(ValueId value) {
    // Taken once, because the pieces of a cat do not wait for each other.
    const ValueId buffer = storage_.buffer[value];
    const int last_use = std::max(last_read_[buffer], last_write_[buffer]);
    for (const Stage& stage : stages_of(graph(), value)) {
      LoopNest nest = lower_to_loops(graph(), storage_, value, stage);
      if (graph()[value].kind() == Kind::kMatmul) {
        append(value, std::move(nest));
        continue;
      }
      int after = last_use;
      for (const Term& term : nest.terms()) {
        if (term.op == Op::kLoad) after = std::max(after, last_write_[term.buffer]);
      }
      if (!join(after, nest)) append(-1, std::move(nest));
    }
  }

  bool join(int position, const LoopNest& nest) {
    if (position < first_open_) return false;
    Step& step = schedule_.steps[position];
    const std::size_t terms = step.nest.terms().size();
    if (terms == 0 || terms + nest.terms().size() > kMaxTerms) return false;
    if (step.node >= 0 && writes_operand_of(step.node, nest)) return false;
    std::optional<LoopNest> fused = step.nest.fused_with(nest);
    if (!fused || (fused->split() == 0 && fused->has(Op::kReduce) && is_large(*fused)))
      return false;
    step.nest = std::move(*fused);
    record_accesses(position);
    return true;
  }

  /// An epilogue runs while other parts of the product are still being read.
  bool writes_operand_of(ValueId product, const LoopNest& nest) const {
    return std::ranges::any_of(graph()[product].operands, [&](ValueId operand) {
      return storage_.buffer[operand] == nest.terms().back().buffer;
    });
  }

  bool is_large(const LoopNest& nest) const {
    return graph().symbols().estimate(product_of(nest.lengths())) > kMaxSerialElements;
  }

  void append(ValueId node, LoopNest nest) {
    const Step& step = schedule_.steps.emplace_back(Step{node, std::move(nest), {}, {}});
    const int position = static_cast<int>(schedule_.steps.size()) - 1;
    // Nothing moves ahead of a call: it may give the symbols that later loops use.
    if (!schedule_.is_kernel(step)) first_open_ = position + 1;
    record_accesses(position);
  }

  void record_accesses(int position) {
    Step& step = schedule_.steps[position];
    find_accesses(step);
    for (const ValueId id : step.reads) last_read_[id] = std::max(last_read_[id], position);
    for (const ValueId id : step.writes) last_write_[id] = std::max(last_write_[id], position);
  }

  void find_accesses(Step& step) const {
    step.reads.clear();
    step.writes.clear();
    for (const Term& term : step.nest.terms()) {
      if (term.buffer >= 0) (term.op == Op::kLoad ? step.reads : step.writes).insert(term.buffer);
    }
    if (step.node < 0) return;
    const Node& node = graph()[step.node];
    for (const ValueId operand : node.operands) step.reads.insert(storage_.buffer[operand]);
    if (node.kind() == Kind::kAttention) step.writes.insert(step.node);
    if (node.kind() != Kind::kCall) return;
    for (const ValueId result : schedule_.results_of(step.node)) {
      step.writes.insert(storage_.buffer[result]);
    }
  }

  void remove_unread_stores() {
    std::vector<bool> is_read(graph().size());
    for (const ValueId input : graph().inputs()) is_read[input] = true;
    for (const ValueId output : graph().outputs()) is_read[storage_.buffer[output]] = true;
    for (auto step = schedule_.steps.rbegin(); step != schedule_.steps.rend(); ++step) {
      if (!step->nest.terms().empty()) {
        step->nest = step->nest.keeping_stores([&](ValueId id) { return is_read[id]; }).coalesced();
        if (step->nest.terms().empty()) step->node = -1;
        find_accesses(*step);
      }
      for (const ValueId id : step->reads) is_read[id] = true;
    }
    std::erase_if(schedule_.steps,
                  [](const Step& step) { return step.node < 0 && step.nest.terms().empty(); });
  }

  StorageChoice storage_;
  Schedule schedule_;
  /// For each buffer, the last step so far that reads it, and the last that writes it.
  std::vector<int> last_read_;
  std::vector<int> last_write_;
  int first_open_ = 0;
};

}  // namespace

Schedule fuse(Graph graph) { return Fuser(std::move(graph)).fuse(); }

}  // namespace nock::graph
