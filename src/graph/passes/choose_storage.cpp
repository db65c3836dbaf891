#include "graph/passes/choose_storage.h"

#include <algorithm>
#include <map>
#include <set>

#include "graph/passes/loop_nest.h"
#include "graph/passes/stage.h"
#include "tensor/dtype.h"

namespace nock::graph {
namespace {

/// Bounds the recursion, and the size of a kernel, on long chains of pointwise nodes.
constexpr int kMaxDepth = 64;
/// The most nodes in a scalar formula that is worked out again wherever it is read.
constexpr int kMaxFormula = 8;

/// A stage, by its value and piece, and the index at which it reads.
struct Use {
  ValueId stage;
  int piece;
  Sizes index;
  auto operator<=>(const Use&) const = default;
};

/// Each use of a value, and how many nodes lie between the value and the stage.
using Uses = std::map<Use, int>;

/// Whether a loop that the index ignores lies outside one that it uses. Loops that lie inside cost
/// nothing, since the element is computed ahead of them.
bool is_repeated(const Sizes& index) {
  std::set<SymbolId> loops;
  for (const Expr& entry : index) {
    entry.for_each_symbol([&](SymbolId id) {
      if (id >= kFirstLoop) loops.insert(id);
    });
  }
  return !loops.empty() && *loops.rbegin() - kFirstLoop + 1 != std::ssize(loops);
}

/// For each value, whether computing it again costs no more than loading it would.
std::vector<bool> find_free_values(const Graph& graph) {
  std::vector<bool> is_free(graph.size());
  std::vector<int> formula_size(graph.size(), kMaxFormula + 1);
  for (ValueId value = 0; value < graph.size(); ++value) {
    const Node& node = graph[value];
    if (!is_elementwise(node) || node.kind() == Kind::kGather) continue;
    if (node.operands.empty() || node.type.rank() == 0) {
      int size = 1;
      for (const ValueId operand : node.operands) size += formula_size[operand];
      formula_size[value] = std::min(size, kMaxFormula + 1);
    }
    const bool widens = node.primitive->name == "cast" &&
                        node.type.dtype == compute_type(graph[node.operands[0]].type.dtype);
    is_free[value] = formula_size[value] <= kMaxFormula || widens || node.primitive->name == "copy";
  }
  return is_free;
}

/// The operands that a node needs the address of.
std::span<const ValueId> addressed_operands(const Node& node) {
  const std::span<const ValueId> operands = node.operands;
  if (node.kind() == Kind::kGather || node.kind() == Kind::kScatter) return operands.first(1);
  return node.kind() >= Kind::kMatmul ? operands : operands.first(0);
}

class Chooser {
 public:
  explicit Chooser(const Graph& graph)
      : graph_(graph),
        is_free_(find_free_values(graph)),
        is_stored_(graph.size()),
        overwritten_at_(graph.size(), graph.size()),
        uses_(graph.size()) {
    choice_.view_map.resize(graph.size());
    for (const ValueId output : graph.outputs()) is_stored_[graph.base_of(output)] = true;
    for (ValueId value = 0; value < graph.size(); ++value) {
      if (const auto base = graph.overwritten_by(value)) overwritten_at_[*base] = value;
      if (!is_elementwise(graph[value])) is_stored_[value] = graph[value].kind() != Kind::kView;
      for (const ValueId operand : addressed_operands(graph[value])) {
        is_stored_[graph.base_of(operand)] = true;
      }
    }
  }

  StorageChoice choose() && {
    for (ValueId value = graph_.size() - 1; value >= 0; --value) visit(value);
    choice_.buffer.resize(graph_.size(), -1);
    for (ValueId value = 0; value < graph_.size(); ++value) {
      const ValueId base = graph_.overwritten_by(value).value_or(graph_.base_of(value));
      if (is_stored_[base]) choice_.buffer[value] = base == value ? value : choice_.buffer[base];
    }
    return std::move(choice_);
  }

 private:
  /// Every user of `value` has been visited, so its uses are complete.
  void visit(ValueId value) {
    const Uses uses = std::move(uses_[value]);
    if (graph_[value].kind() == Kind::kView) {
      visit_view(value, uses);
    } else if (is_stored_[value] || should_store(value, uses)) {
      is_stored_[value] = true;
      for (int piece = 0; Stage& stage : stages_of(graph_, value)) {
        for (Element& read : stage.reads) add_use(std::move(read), {value, piece, {}}, 0);
        ++piece;
      }
    } else {
      for (const auto& [use, depth] : uses) {
        for (Element& read : reads_of(graph_, {value, use.index})) {
          add_use(std::move(read), use, depth + 1);
        }
      }
    }
  }

  void visit_view(ValueId value, const Uses& uses) {
    const ValueId base = graph_.base_of(value);
    if (is_stored_[base]) return;
    std::optional<ViewMap>& map = choice_.view_map[value];
    map = ViewMap::find(graph_[value].type, graph_.offset_of(value), graph_[base].type,
                        graph_.symbols());
    if (!map) {
      is_stored_[base] = true;
      return;
    }
    for (const auto& [use, depth] : uses) add_use({base, map->base_index(use.index)}, use, depth);
  }

  void add_use(Element element, const Use& by, int depth) {
    int& deepest = uses_[element.value][{by.stage, by.piece, std::move(element.index)}];
    deepest = std::max(deepest, depth);
  }

  bool should_store(ValueId value, const Uses& uses) const {
    ValueId deadline = graph_.size();
    for (const ValueId operand : graph_[value].operands) {
      deadline = std::min(deadline, overwritten_at_[graph_.base_of(operand)]);
    }
    const bool has_operands = !graph_[value].operands.empty();
    return std::ranges::any_of(uses, [&](const auto& entry) {
      const auto& [use, depth] = entry;
      return use.stage >= deadline || (has_operands && depth >= kMaxDepth) ||
             (!is_free_[value] && (uses.size() > 1 || is_repeated(use.index)));
    });
  }

  const Graph& graph_;
  std::vector<bool> is_free_;
  std::vector<bool> is_stored_;
  std::vector<ValueId> overwritten_at_;
  std::vector<Uses> uses_;
  StorageChoice choice_;
};

}  // namespace

StorageChoice choose_storage(const Graph& graph) { return Chooser(graph).choose(); }

}  // namespace nock::graph
