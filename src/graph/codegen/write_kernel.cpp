#include "graph/codegen/write_kernel.h"

#include <algorithm>

#include "graph/codegen/write_loops.h"
#include "tensor/dtype.h"

namespace nock::graph {
namespace {

using Op = Term::Op;

/// A multiply-add in a register tile. Fetching an element of the right factor takes as long as
/// `kRowsPerFetch` of them.
constexpr int kPicosecondsPerMultiply = 15;
constexpr int kRowsPerFetch = 6;
constexpr int kPicosecondsPerScore = 500;
constexpr int kPicosecondsPerBatch = 50'000;

std::string summarise(const LoopNest& nest) {
  std::vector<std::string_view> words;
  for (const Term& term : nest.terms()) {
    if (term.op == Op::kProduct) words.emplace_back("matmul");
    if (term.primitive != nullptr) words.push_back(term.primitive->name);
    if (term.buffer >= 0 && term.operands.size() > (term.op == Op::kStore ? 1 : 0)) {
      words.emplace_back(term.op == Op::kStore ? "scatter" : "gather");
    }
  }
  return concat('[', join(nest.lengths(), ", "), "] ", words.empty() ? "copy" : join(words, " "));
}

class KernelWriter {
 public:
  KernelWriter(const Schedule& schedule, const Step& step)
      : schedule_(schedule), graph_(schedule.graph), step_(step) {}

  KernelSource write() && {
    if (step_.node < 0) {
      write_plain_loops();
    } else if (graph_[step_.node].kind() == Kind::kMatmul) {
      write_product(graph_[step_.node]);
    } else {
      write_attention(graph_[step_.node]);
    }
    Code function;
    function.open("(const Call& call)");
    function.add_scope(operands_, body_);
    function.close();
    source_.body = function.text();
    source_.facts.operands = operands_.table();
    return std::move(source_);
  }

 private:
  std::string formula(const Expr& expr) { return operands_.formula(expr); }

  void write_plain_loops() {
    const LoopNest& nest = step_.nest;
    const LoopPlan plan(nest, graph_.symbols());
    body_ = write_loops(nest, plan, operands_);
    source_.header = "loop";
    source_.summary = summarise(nest);
    // A reduction over nothing still writes its identity.
    const int needed = nest.has(Op::kReduce) ? plan.first_inner : nest.depth();
    source_.facts = {{},
                     product_of(std::span(nest.lengths()).first(needed)),
                     plan.picoseconds,
                     !nest.is_ordered() && plan.first_inner > 0};
  }

  /// The matrix of `value` at the batch counters, with rows along axis `-row_from_end`.
  std::string matrix(ValueId value, int row_from_end = 2) {
    const TensorType& type = graph_[value].type;
    Sizes index(type.rank() - 2);
    for (int axis = 0, loop = 0; axis < std::ssize(index); ++axis) {
      if (batch_sizes_[axis] != 1) index[axis] = loop_counter(loop++);
    }
    const std::string first = operands_.address(schedule_.buffer[value], type.dtype,
                                                graph_.offset_of(value) + type.offset_of(index));
    return concat('{', first, ", ", formula(type.strides.end()[-row_from_end]), '}');
  }

  /// Defines `locate`, which gives a `result_type` of the `matrices` in one batch.
  void write_locate(const std::string& result_type, const std::vector<std::string>& matrices) {
    Sizes lengths = batch_sizes_;
    std::erase(lengths, Expr(1));
    Code body;
    split_counter(body, operands_, "batch", lengths);
    body.line("return ", result_type, '{', join(matrices, ", "), "};");
    body_.open("const auto locate = +[](const Call& call, i64 batch)", "};");
    body_.add_scope(operands_, body);
    body_.close();
  }

  std::string formulas(const Sizes& sizes) {
    return join(sizes, ", ", [&](const Expr& size) { return formula(size); });
  }

  void write_product(const Node& node) {
    const TensorType& a = graph_[node.operands[0]].type;
    const TensorType& b = graph_[node.operands[1]].type;
    batch_sizes_.assign(a.sizes.begin(), a.sizes.end() - 2);
    const Expr batches = product_of(batch_sizes_);
    const Expr& rows = a.sizes.end()[-2];
    const Expr& depth = a.sizes.back();
    const Expr& columns = b.sizes.back();
    const bool is_transposed =
        depth == 1 ? b.strides.back() != 1 && columns != 1 : b.strides.end()[-2] == 1;

    const LoopPlan plan(step_.nest, graph_.symbols());
    const Code epilogue = write_loops(step_.nest, plan, operands_);
    body_.open(concat("const auto finish = +[](const Call& call, Matrix<const ", node.type.dtype,
                      "> tile, Range rows, Range columns)"),
               "};");
    body_.add_scope(operands_, epilogue);
    body_.close();
    write_locate(concat("Factors<", a.dtype, ", ", b.dtype, '>'),
                 {matrix(node.operands[0]), matrix(node.operands[1], is_transposed ? 1 : 2)});
    body_.line("multiply<", is_transposed ? "TransposedMultiplier, " : "PlainMultiplier, ",
               rows == 1 ? "true" : "false", ">(call, {", formulas({batches, rows, columns, depth}),
               "}, locate, finish);");

    source_.header = "product";
    source_.summary = summarise(step_.nest);
    const Expr each = (rows + kRowsPerFetch) * columns * depth * kPicosecondsPerMultiply;
    source_.facts = {{},
                     product_of(node.type.sizes),
                     plan.picoseconds + batches * (each + kPicosecondsPerBatch)};
  }

  void write_attention(const Node& node) {
    const TensorType& query = graph_[node.operands[0]].type;
    batch_sizes_.assign(query.sizes.begin(), query.sizes.end() - 2);
    const Expr heads = product_of(batch_sizes_);
    const Expr& queries = query.sizes.end()[-2];
    const Expr& keys = graph_[node.operands[1]].type.sizes.end()[-2];
    const Expr& depth = query.sizes.back();
    const Expr& value_depth = node.type.sizes.back();

    std::vector<std::string> matrices(4, "{}");
    std::ranges::transform(node.operands, matrices.begin(), [&](ValueId id) { return matrix(id); });
    matrices.push_back(matrix(step_.node));
    const bool has_mask = node.operands.size() == 4;
    write_locate(concat("Head<", query.dtype, ", ",
                        has_mask ? code_name(graph_[node.operands[3]].type.dtype) : "void", '>'),
                 matrices);
    body_.line("attend<", queries == 1 ? "true" : "false", ">(call, {",
               formulas({heads, queries, keys, depth, value_depth}), ", ",
               float_literal(node.attributes[0].as<double>()), ", ",
               node.attributes[1].as<bool>() ? "true" : "false", "}, locate);");

    source_.header = "attention";
    source_.summary = concat('[', join(node.type.sizes, ", "), "] attention");
    const Expr per_key =
        (queries + kRowsPerFetch) * (depth + value_depth) * kPicosecondsPerMultiply +
        queries * kPicosecondsPerScore;
    source_.facts = {
        {}, product_of(node.type.sizes), heads * (keys * per_key + 2 * kPicosecondsPerBatch)};
  }

  const Schedule& schedule_;
  const Graph& graph_;
  const Step& step_;
  Sizes batch_sizes_;
  KernelOperands operands_;
  Code body_;
  KernelSource source_;
};

}  // namespace

KernelSource write_kernel(const Schedule& schedule, const Step& step) {
  return KernelWriter(schedule, step).write();
}

}  // namespace nock::graph
