#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "graph/ir/node.h"

namespace nock::graph {

using TermId = int;

/// Loop counters and checked indices are symbols too, numbered above any graph's own.
inline constexpr SymbolId kFirstLoop = 1 << 24;
inline constexpr SymbolId kFirstCheckedIndex = 1 << 25;

inline Expr loop_counter(int loop) { return Expr::symbol(kFirstLoop + loop); }
inline Expr checked_index(TermId term) { return Expr::symbol(kFirstCheckedIndex + term); }

/// One scalar step in the body of a loop nest.
struct Term {
  enum class Op : std::uint8_t {
    kConstant,  ///< `expr` holds the integer, or the bits of the double.
    kIndex,     ///< The value of `expr`.
    kLoad,      ///< `buffer[expr]`. The operands are the checks that `expr` uses.
    kProduct,   ///< The element of the kernel's matrix product.
    kApply,     ///< `primitive` of the operands.
    kCheck,     ///< The operand, checked against the size `expr`. With `flag`, negatives wrap.
    kReduce,    ///< `primitive` over the inner loops.
    kScan,      ///< `primitive` over the inner loop so far.
    kStore,     ///< `buffer[expr] = operands[0]`, or `+=` with `flag`. Checks follow the value.
  };

  Op op;
  DType dtype;
  std::vector<TermId> operands = {};
  Expr expr = 0;
  ValueId buffer = -1;
  const Primitive* primitive = nullptr;
  bool flag = false;

  auto operator<=>(const Term&) const = default;
};

/// What one iteration of `loop` adds to the term's `expr`.
inline Expr step_of(const Term& term, int loop) {
  return term.expr.coefficient_of(kFirstLoop + loop);
}

/// Perfectly nested loops around one body. No loop has the constant length 1.
class LoopNest {
 public:
  /// Loops from `split` on are inner: those that reductions and scans run over, or a product's
  /// columns.
  explicit LoopNest(Sizes lengths = {}, std::optional<int> split = std::nullopt)
      : lengths_(std::move(lengths)), split_(split) {}

  const Sizes& lengths() const { return lengths_; }
  int depth() const { return static_cast<int>(lengths_.size()); }
  std::optional<int> split() const { return split_; }
  const std::vector<Term>& terms() const { return terms_; }
  bool has(Term::Op op) const;
  /// Whether a store may hit one address twice, so that iterations must run in order.
  bool is_ordered() const;

  /// Appends a term, or finds the equal one.
  TermId add(Term term);

  /// This nest followed by `next`, in one nest, if each element that `next` needs of this one is
  /// made in the same iteration.
  std::optional<LoopNest> fused_with(const LoopNest& next) const;

  /// With only the stores that `keep` accepts, and the terms that they need.
  LoopNest keeping_stores(const std::function<bool(ValueId buffer)>& keep) const;

  /// With neighbouring loops joined wherever every address allows it.
  LoopNest coalesced() const;

 private:
  struct Refinement;

  std::optional<Refinement> refine(std::span<const Expr> finer) const;
  bool absorb(const LoopNest& from, std::span<const Expr> counters,
              const std::vector<bool>& wanted = {});

  Sizes lengths_;
  std::optional<int> split_;
  std::vector<Term> terms_;
  std::map<Term, TermId> ids_;
};

}  // namespace nock::graph
