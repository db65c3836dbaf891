#include "graph/codegen/loop_plan.h"

#include <algorithm>

namespace nock::graph {
namespace {

using Op = Term::Op;
using Level = LoopPlan::Level;

/// How many instructions are worth repeating in a later pass to spare a store and a load.
constexpr int kRecomputeBudget = 2;

/// Above zero if `loop` walks more accesses element by element than in strides.
int contiguity(const LoopNest& nest, int loop) {
  int score = 0;
  for (const Term& term : nest.terms()) {
    if (term.buffer < 0 || (term.op == Op::kStore && nest.has(Op::kReduce))) continue;
    const Expr step = step_of(term, loop);
    if (step != 0) score += step == 1 ? 1 : -1;
  }
  return score;
}

/// Whether lanes along `loop` would write different addresses, known before the run.
bool lanes_are_independent(const LoopNest& nest, int loop) {
  std::vector<bool> varies;
  for (const Term& term : nest.terms()) {
    const auto operand_varies = [&](TermId operand) { return varies[operand]; };
    if (term.op == Op::kStore) {
      const Expr step = step_of(term, loop);
      if (step == 0 || !step.is_constant() ||
          std::ranges::any_of(std::span(term.operands).subspan(1), operand_varies)) {
        return false;
      }
    }
    varies.push_back(step_of(term, loop) != 0 ||
                     std::ranges::any_of(term.operands, operand_varies));
  }
  return true;
}

int choose_vector_loop(const LoopNest& nest, const Symbols& symbols) {
  const int last = nest.depth() - 1;
  if (nest.has(Op::kProduct)) return nest.split() == nest.depth() ? -1 : last;
  if (nest.is_ordered() && !nest.split()) {
    return last >= 0 && lanes_are_independent(nest, last) ? last : -1;
  }
  const int last_outer = nest.split().value_or(0) - 1;
  if (nest.has(Op::kScan)) {
    return last_outer >= 0 && contiguity(nest, last_outer) > 0 ? last_outer : -1;
  }
  if (last_outer < 0) return last;
  // Rows of two or three would leave most lanes idle, and end in a shuffle each.
  const bool rows_are_tiny =
      nest.lengths()[last].is_constant() &&
      symbols.estimate(product_of(std::span(nest.lengths()).subspan(last_outer + 1))) < 4;
  return rows_are_tiny || contiguity(nest, last_outer) > contiguity(nest, last) ? last_outer : last;
}

class Planner {
 public:
  Planner(const LoopNest& nest, LoopPlan& plan) : terms_(nest.terms()), plan_(plan) {}

  /// Terms that are `pinned` stay in the inner loops.
  void place_terms(bool is_ordered, const std::vector<bool>& pinned = {}) {
    plan_.terms.clear();
    for (const Term& term : terms_) {
      LoopPlan::Placement place;
      if (!pinned.empty() && pinned[plan_.terms.size()]) place.level = Level::kInner;
      term.expr.for_each_symbol([&](SymbolId id) {
        if (id < kFirstLoop || id >= kFirstCheckedIndex) return;
        place.level = std::max(place.level, level_of(id - kFirstLoop));
        place.is_vector = place.is_vector || id - kFirstLoop == plan_.vector_loop;
      });
      for (const TermId operand : term.operands) {
        place.level = std::max(place.level, plan_.terms[operand].level);
        place.is_vector = place.is_vector || plan_.terms[operand].is_vector;
        place.pass = std::max(place.pass, plan_.terms[operand].pass);
      }
      if (term.op == Op::kReduce) {
        place = {outer_level(), plan_.has_columns(), place.pass + 1};
      } else if (term.op == Op::kScan) {
        place = {Level::kInner, plan_.has_columns(), place.pass};
      } else if (term.op == Op::kProduct) {
        place = {outer_level(), plan_.has_columns(), 0};
      } else if (term.op == Op::kStore && (is_ordered || place.level == Level::kKernel)) {
        // It must run once for each iteration, and on the one thread that has that iteration.
        place.level = std::max(place.level, outer_level());
      }
      const bool fills_lanes = place.is_vector || term.op == Op::kReduce;
      if (fills_lanes && term.dtype.bits == 64) plan_.widest = kF64;
      plan_.terms.push_back(place);
    }
  }

  /// The checks that only the inner loops need. If those do not run, neither may the checks.
  std::vector<bool> inner_checks() const {
    std::vector<bool> is_outer(terms_.size());
    std::vector<bool> checks(terms_.size());
    for (auto id = std::ssize(terms_) - 1; id >= 0; --id) {
      const Term& term = terms_[id];
      if (term.op == Op::kStore) is_outer[id] = plan_.terms[id].level != Level::kInner;
      const bool can_fail = term.op == Op::kCheck || term.primitive == &primitive("divisor");
      checks[id] = can_fail && !is_outer[id];
      if (!is_outer[id] || term.op == Op::kReduce) continue;
      for (const TermId operand : term.operands) is_outer[operand] = true;
    }
    return checks;
  }

  void fill_passes() {
    const int count = std::ranges::max(plan_.terms, {}, &LoopPlan::Placement::pass).pass + 1;
    computed_.resize(terms_.size());
    for (int pass = 0; pass < count; ++pass) {
      needed_.assign(terms_.size(), false);
      for (TermId id = 0; id < std::ssize(terms_); ++id) {
        const LoopPlan::Placement& place = plan_.terms[id];
        if (terms_[id].op == Op::kStore && place.pass == pass) require(id);
        if (terms_[id].op == Op::kReduce && place.pass == pass + 1) {
          needed_[id] = true;
          require(terms_[id].operands[0]);
        }
      }
      std::vector<TermId>& members = plan_.passes.emplace_back();
      for (TermId id = 0; id < std::ssize(terms_); ++id) {
        if (!needed_[id]) continue;
        members.push_back(id);
        computed_[id] = true;
      }
    }
  }

 private:
  Level outer_level() const { return plan_.has_columns() ? Level::kColumn : Level::kRow; }

  Level level_of(int loop) const {
    if (loop < plan_.row_loops) return Level::kRow;
    return loop < plan_.first_inner ? Level::kColumn : Level::kInner;
  }

  void require(TermId id) {
    LoopPlan::Placement& place = plan_.terms[id];
    if (place.level != Level::kInner || needed_[id]) return;
    needed_[id] = true;
    if (computed_[id] && place.kept_in == LoopPlan::kNotKept) place.kept_in = where_to_keep(id);
    if (place.kept_in != LoopPlan::kNotKept) return;
    for (const TermId operand : terms_[id].operands) require(operand);
  }

  TermId where_to_keep(TermId id) const {
    const bool is_plain_load = terms_[id].op == Op::kLoad && terms_[id].operands.empty();
    if (is_plain_load) return LoopPlan::kNotKept;
    for (TermId store = id; store < std::ssize(terms_); ++store) {
      if (terms_[store].op == Op::kStore && terms_[store].operands[0] == id &&
          plan_.terms[store].is_vector == plan_.terms[id].is_vector) {
        return store;
      }
    }
    return recompute_cost(id, 0) <= kRecomputeBudget ? LoopPlan::kNotKept : LoopPlan::kSpilled;
  }

  int recompute_cost(TermId id, int depth) const {
    const LoopPlan::Placement& place = plan_.terms[id];
    if (place.level != Level::kInner || place.kept_in != LoopPlan::kNotKept) return 0;
    if (depth > kRecomputeBudget) return depth;
    const Term& term = terms_[id];
    int cost = term.op == Op::kApply ? term.primitive->cost : 0;
    if (term.op == Op::kCheck) cost = kRecomputeBudget + 1;
    for (const TermId operand : term.operands) cost += recompute_cost(operand, depth + 1);
    return cost;
  }

  const std::vector<Term>& terms_;
  LoopPlan& plan_;
  std::vector<bool> computed_;
  std::vector<bool> needed_;
};

Expr estimate_picoseconds(const LoopNest& nest, const LoopPlan& plan) {
  constexpr int kPerInstruction = 200;
  constexpr int kAccessCost = 4;
  constexpr int kFoldCost = 30;
  const int lanes = plan.widest == kF64 ? 8 : 16;
  Expr total = 0;
  for (TermId id = 0; id < std::ssize(nest.terms()); ++id) {
    const Term& term = nest.terms()[id];
    const LoopPlan::Placement& place = plan.terms[id];
    if (place.level == Level::kKernel) continue;
    int cost = term.primitive != nullptr ? term.primitive->cost : kAccessCost;
    if (term.op == Op::kReduce) {
      total = total + product_of(nest.lengths()) * (cost * kPerInstruction / lanes);
      cost = kFoldCost;
    }
    const bool goes_by_lane = term.buffer >= 0 && step_of(term, plan.vector_loop) != 1;
    const int loops = place.level == Level::kInner    ? nest.depth()
                      : place.level == Level::kColumn ? plan.first_inner
                                                      : plan.row_loops;
    total = total + product_of(std::span(nest.lengths()).first(loops)) *
                        (cost * kPerInstruction / (place.is_vector && !goes_by_lane ? lanes : 1));
  }
  return total;
}

}  // namespace

LoopPlan::LoopPlan(const LoopNest& nest, const Symbols& symbols)
    : first_inner(nest.has(Op::kProduct) ? nest.depth() : nest.split().value_or(nest.depth())),
      vector_loop(choose_vector_loop(nest, symbols)) {
  row_loops = vector_loop >= 0 ? std::min(vector_loop, first_inner) : first_inner;
  if (!nest.split() && !nest.is_ordered() && row_loops > 0) {
    is_tiled = std::ranges::any_of(nest.terms(), [&](const Term& term) {
      const Expr step = step_of(term, vector_loop);
      return term.buffer >= 0 && step_of(term, row_loops - 1) == 1 && step != 0 && step != 1;
    });
  }
  Planner planner(nest, *this);
  planner.place_terms(nest.is_ordered());
  if (!symbols.proves_at_most(1, product_of(std::span(nest.lengths()).subspan(first_inner)))) {
    planner.place_terms(nest.is_ordered(), planner.inner_checks());
  }
  planner.fill_passes();
  picoseconds = estimate_picoseconds(nest, *this);
}

}  // namespace nock::graph
