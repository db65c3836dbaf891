#include "graph/passes/loop_nest.h"

#include <algorithm>

namespace nock::graph {
namespace {

using Op = Term::Op;

Sizes loop_counters(int depth) {
  Sizes counters;
  for (int loop = 0; loop < depth; ++loop) counters.push_back(loop_counter(loop));
  return counters;
}

}  // namespace

/// A nest's counters and split, in terms of loops that divide its own.
struct LoopNest::Refinement {
  Sizes counters;
  std::optional<int> split;
};

bool LoopNest::has(Op op) const { return std::ranges::count(terms_, op, &Term::op) > 0; }

bool LoopNest::is_ordered() const {
  return std::ranges::any_of(terms_, [&](const Term& term) {
    if (term.op != Op::kStore) return false;
    for (int loop = 0; loop < split_.value_or(depth()); ++loop) {
      if (step_of(term, loop) == 0) return true;
    }
    return term.operands.size() > 1 || term.flag;
  });
}

TermId LoopNest::add(Term term) {
  const auto [entry, is_new] = ids_.try_emplace(term, static_cast<TermId>(terms_.size()));
  if (is_new) terms_.push_back(std::move(term));
  return entry->second;
}

std::optional<LoopNest::Refinement> LoopNest::refine(std::span<const Expr> finer) const {
  Refinement refinement;
  int next = 0;
  for (int loop = 0; loop < depth(); ++loop) {
    if (split_ == loop) refinement.split = next;
    Expr counter = 0;
    Expr length = 1;
    for (; length != lengths_[loop]; ++next) {
      if (next == std::ssize(finer)) return std::nullopt;
      counter = counter * finer[next] + loop_counter(next);
      length = length * finer[next];
    }
    refinement.counters.push_back(std::move(counter));
  }
  if (split_ == depth()) refinement.split = next;
  return next == std::ssize(finer) ? std::optional(std::move(refinement)) : std::nullopt;
}

/// Appends `from`'s terms, with `counters` in place of its own. A load of what this nest stores
/// becomes the stored term. Returns false if the two touch a buffer in any other way that matters.
bool LoopNest::absorb(const LoopNest& from, std::span<const Expr> counters,
                      const std::vector<bool>& wanted) {
  const auto own_count = std::ssize(terms_);
  std::vector<TermId> moved(from.terms_.size());
  for (TermId id = 0; id < std::ssize(from.terms_); ++id) {
    if (!wanted.empty() && !wanted[id]) continue;
    Term term = from.terms_[id];
    for (TermId& operand : term.operands) operand = moved[operand];
    term.expr = term.expr.substitute([&](SymbolId symbol) {
      if (symbol >= kFirstCheckedIndex) return checked_index(moved[symbol - kFirstCheckedIndex]);
      return symbol >= kFirstLoop ? counters[symbol - kFirstLoop] : Expr::symbol(symbol);
    });

    std::optional<TermId> forwarded;
    for (const Term& own : std::span(terms_).first(own_count)) {
      if (term.buffer < 0 || own.buffer != term.buffer) continue;
      if (term.op == Op::kStore) return false;
      if (own.op != Op::kStore) continue;
      if (own.expr != term.expr || own.dtype != term.dtype) return false;
      forwarded = own.operands[0];
    }
    moved[id] = forwarded ? *forwarded : add(std::move(term));
  }
  return true;
}

std::optional<LoopNest> LoopNest::fused_with(const LoopNest& next) const {
  if (is_ordered() || next.is_ordered() || has(Op::kScan) || next.has(Op::kScan)) {
    return std::nullopt;
  }
  if (has(Op::kProduct) && next.split_) return std::nullopt;

  for (const Sizes* lengths : {&lengths_, &next.lengths_}) {
    const std::optional<Refinement> first = refine(*lengths);
    std::optional<Refinement> second = next.refine(*lengths);
    if (!second && has(Op::kReduce) && !next.split_ && lengths == &lengths_) {
      second = next.refine(std::span(lengths_).first(split_.value_or(0)));  // Once for each row.
    }
    if (!first || !second) continue;
    if (first->split && second->split && first->split != second->split) continue;

    LoopNest fused(*lengths, first->split ? first->split : second->split);
    fused.absorb(*this, first->counters);
    if (!fused.absorb(next, second->counters)) continue;
    if (has(Op::kProduct)) {
      // An epilogue is handed one range of columns.
      const LoopNest joined = fused.coalesced();
      if (joined.split_ != joined.depth() - 1) continue;
    }
    return fused;
  }
  return std::nullopt;
}

LoopNest LoopNest::keeping_stores(const std::function<bool(ValueId)>& keep) const {
  std::vector<bool> wanted(terms_.size());
  for (auto id = std::ssize(terms_) - 1; id >= 0; --id) {
    if (terms_[id].op == Op::kStore) wanted[id] = keep(terms_[id].buffer);
    if (!wanted[id]) continue;
    for (const TermId operand : terms_[id].operands) wanted[operand] = true;
  }
  LoopNest kept(lengths_, split_);
  kept.absorb(*this, loop_counters(depth()), wanted);
  return kept;
}

LoopNest LoopNest::coalesced() const {
  LoopNest joined;
  Sizes counters;
  for (int loop = 0; loop < depth(); ++loop) {
    const bool continues = loop > 0 && split_ != loop && std::ranges::all_of(terms_, [&](auto& t) {
                             return step_of(t, loop - 1) == step_of(t, loop) * lengths_[loop];
                           });
    if (continues) {
      joined.lengths_.back() = joined.lengths_.back() * lengths_[loop];
      counters.back() = 0;
    } else {
      if (split_ == loop) joined.split_ = joined.depth();
      joined.lengths_.push_back(lengths_[loop]);
    }
    counters.push_back(loop_counter(joined.depth() - 1));
  }
  if (split_ == depth()) joined.split_ = joined.depth();
  joined.absorb(*this, counters);
  return joined;
}

}  // namespace nock::graph
