#include "graph/shape/symbols.h"

#include <algorithm>

#include "base/error.h"

namespace nock::graph {
namespace {

using Function = Expr::Function;

constexpr std::int64_t kLateEstimate = 16;

}  // namespace

Expr Symbols::add(Symbol symbol) {
  Expr added = Expr::symbol(static_cast<SymbolId>(symbols_.size()));
  symbols_.push_back({std::nullopt, symbol.hint});
  estimates_.push_back(symbol.hint.value_or(std::max(kLateEstimate, symbol.minimum.value_or(0))));
  // The guard goes in first: once the minimum is known, it would look redundant.
  if (symbol.minimum && !require(Expr::apply(Function::kLessEqual, *symbol.minimum, added))) {
    fail(ErrorKind::kValue, "the hint of ", added, " is below its minimum, ", *symbol.minimum);
  }
  symbols_.back() = symbol;
  return added;
}

bool Symbols::is_late(const Expr& expr) const {
  bool late = false;
  expr.for_each_symbol([&](SymbolId id) {
    if (id < 0 || id >= std::ssize(symbols_)) fail(ErrorKind::kValue, "s", id, " is not declared");
    late = late || !symbols_[id].hint;
  });
  return late;
}

bool Symbols::require(const Expr& condition) {
  if (!is_late(condition) && estimate(condition) == 0) return false;
  if (condition.is_constant()) return true;
  if (const Expr::Factor& test = condition.terms().front().factors.front();
      test.function >= Function::kNotEqual &&
      condition == Expr::apply(test.function, test.operands[0], test.operands[1])) {
    const Expr& a = test.operands[0];
    const Expr& b = test.operands[1];
    if (proves_at_most(test.function == Function::kLessEqual ? a : a + 1, b)) return true;
    if (test.function == Function::kNotEqual && proves_at_most(b + 1, a)) return true;
  }
  if (known_.insert(condition).second) guards_.push_back(condition);
  return true;
}

bool Symbols::require_equal(const Expr& a, const Expr& b) {
  return a == b || require(Expr::apply(Function::kEqual, a, b));
}

bool Symbols::proves_at_most(const Expr& a, const Expr& b) const {
  // Sizes near the ends of the integers stand for "no limit", and their difference overflows.
  constexpr std::int64_t kHuge = std::int64_t{1} << 61;
  const auto is_huge = [](const Expr& e) {
    return e.constant_term() > kHuge || e.constant_term() < -kHuge;
  };
  return !is_huge(a) && !is_huge(b) && proves_nonnegative(b - a);
}

bool Symbols::proves_nonnegative(const Expr::Factor& factor) const {
  const auto holds = [&](const Expr& operand) { return proves_nonnegative(operand); };
  switch (factor.function) {
    case Function::kSymbol: return symbols_[factor.symbol].minimum.value_or(-1) >= 0;
    case Function::kMax: return std::ranges::any_of(factor.operands, holds);
    case Function::kMin:
    case Function::kFloorDivide: return std::ranges::all_of(factor.operands, holds);
    default: return true;
  }
}

bool Symbols::proves_nonnegative(const Expr& expr) const {
  // Write each factor as its least value plus something nonnegative. If no coefficient is then
  // negative, neither is the sum.
  std::vector<Expr::Factor> factors;
  Expr shifted = expr.constant_term();
  for (const Expr::Term& term : expr.terms()) {
    Expr product = term.coefficient;
    for (const Expr::Factor& factor : term.factors) {
      if (!proves_nonnegative(factor)) return false;
      auto known = std::ranges::find(factors, factor);
      if (known == factors.end()) known = factors.insert(known, factor);
      const bool is_symbol = factor.function == Function::kSymbol;
      product = product * (Expr::symbol(static_cast<SymbolId>(known - factors.begin())) +
                           (is_symbol ? symbols_[factor.symbol].minimum.value_or(0) : 0));
    }
    shifted = shifted + product;
  }
  return shifted.constant_term() >= 0 &&
         std::ranges::all_of(shifted.terms(), [](const auto& t) { return t.coefficient > 0; });
}

}  // namespace nock::graph
