#include "graph/passes/lower_to_loops.h"

#include <bit>

#include "tensor/dtype.h"

namespace nock::graph {
namespace {

using Op = Term::Op;

class Lowering {
 public:
  Lowering(const Graph& graph, const StorageChoice& storage, const Stage& stage)
      : graph_(graph), storage_(storage), stage_(stage), nest_(stage.lengths, stage.split) {}

  LoopNest lower(ValueId value) && {
    const Node& node = graph_[value];
    Term store = access(Op::kStore, stage_.target);
    store.operands = {is_elementwise(node) ? compute(stage_.target) : result_of(node)};
    if (node.kind() == Kind::kScatter) {
      add_indices(store, node, std::span(stage_.reads).subspan(1));
      store.flag = node.attributes[1].as<bool>();
    }
    nest_.add(std::move(store));
    return std::move(nest_);
  }

 private:
  TermId result_of(const Node& node) {
    if (node.kind() == Kind::kMatmul) return nest_.add({Op::kProduct, node.type.dtype});
    const TermId operand = read(stage_.reads[0]);
    if (!stage_.split) return operand;
    return nest_.add({.op = node.kind() == Kind::kScan ? Op::kScan : Op::kReduce,
                      .dtype = node.type.dtype,
                      .operands = {operand},
                      .primitive = node.primitive});
  }

  Term access(Op op, const Element& element) const {
    const TensorType& type = graph_[element.value].type;
    return {.op = op,
            .dtype = type.dtype,
            .expr = graph_.offset_of(element.value) + type.offset_of(element.index),
            .buffer = storage_.buffer[element.value]};
  }

  /// Moves an access to operand 0 of a gather or scatter along its last axes, by checked indices.
  void add_indices(Term& term, const Node& node, std::span<const Element> indices) {
    const TensorType& type = graph_[node.operands[0]].type;
    auto axis = type.sizes.size() - indices.size();
    for (const Element& index : indices) {
      const TermId check = nest_.add({.op = Op::kCheck,
                                      .dtype = kI64,
                                      .operands = {read(index)},
                                      .expr = type.sizes[axis],
                                      .flag = node.attributes[0].as<bool>()});
      term.operands.push_back(check);
      term.expr = term.expr + checked_index(check) * type.strides[axis++];
    }
  }

  TermId read(const Element& element) {
    if (storage_.buffer[element.value] >= 0) return nest_.add(access(Op::kLoad, element));
    if (const std::optional<ViewMap>& map = storage_.view_map[element.value]) {
      return read({graph_.base_of(element.value), map->base_index(element.index)});
    }
    if (const auto known = computed_.find(element); known != computed_.end()) return known->second;
    return computed_[element] = compute(element);
  }

  TermId compute(const Element& element) {
    const Node& node = graph_[element.value];
    const std::vector<Element> reads = reads_of(graph_, element);
    Term term{Op::kIndex, node.type.dtype};
    switch (node.kind()) {
      case Kind::kConstant:
        term.op = Op::kConstant;
        term.expr = is_floating(term.dtype)
                        ? std::bit_cast<std::int64_t>(node.attributes[0].as<double>())
                        : node.attributes[0].as_integer();
        break;
      case Kind::kSize: term.expr = node.attributes[0].as<Expr>(); break;
      case Kind::kIota: term.expr = element.index[0]; break;
      case Kind::kGather:
        term = access(Op::kLoad, {node.operands[0], element.index});
        add_indices(term, node, reads);
        break;
      default:
        if (node.primitive->name == "copy") return read(reads[0]);
        term.op = Op::kApply;
        term.primitive = node.primitive;
        for (const Element& operand : reads) term.operands.push_back(read(operand));
    }
    return nest_.add(std::move(term));
  }

  const Graph& graph_;
  const StorageChoice& storage_;
  const Stage& stage_;
  LoopNest nest_;
  std::map<Element, TermId> computed_;
};

}  // namespace

LoopNest lower_to_loops(const Graph& graph, const StorageChoice& storage, ValueId value,
                        const Stage& stage) {
  return Lowering(graph, storage, stage).lower(value);
}

}  // namespace nock::graph
