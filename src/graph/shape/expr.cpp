#include "graph/shape/expr.h"

#include <algorithm>
#include <array>
#include <iterator>
#include <numeric>
#include <tuple>

#include "base/error.h"

namespace nock::graph {
namespace {

using Function = Expr::Function;

constexpr std::array<std::string_view, 8> kSpellings = {"",   "floor_divide", "minimum", "maximum",
                                                        "==", "!=",           "<",       "<="};

[[noreturn]] void overflow() { fail(ErrorKind::kValue, "a size does not fit in 64 bits"); }

std::int64_t checked_add(std::int64_t a, std::int64_t b) {
  if (__builtin_add_overflow(a, b, &a)) overflow();
  return a;
}

std::int64_t checked_multiply(std::int64_t a, std::int64_t b) {
  if (__builtin_mul_overflow(a, b, &a)) overflow();
  return a;
}

std::int64_t compute(Function function, std::int64_t a, std::int64_t b) {
  switch (function) {
    case Function::kFloorDivide:
      if (b == 0) fail(ErrorKind::kZeroDivision, "a size is divided by zero");
      if (b == -1) return checked_multiply(a, -1);
      return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
    case Function::kMin: return std::min(a, b);
    case Function::kMax: return std::max(a, b);
    case Function::kEqual: return a == b ? 1 : 0;
    case Function::kNotEqual: return a != b ? 1 : 0;
    case Function::kLess: return a < b ? 1 : 0;
    default: return a <= b ? 1 : 0;
  }
}

/// A graded order, which multiplying both sides by a factor keeps. Division relies on that.
bool comes_before(const Expr::Term& a, const Expr::Term& b) {
  if (a.factors.size() != b.factors.size()) return a.factors.size() > b.factors.size();
  return a.factors < b.factors;
}

bool is_comparison(Function function) { return function >= Function::kEqual; }

}  // namespace

std::strong_ordering Expr::Factor::operator<=>(const Factor& other) const {
  return std::tie(function, symbol, operands) <=>
         std::tie(other.function, other.symbol, other.operands);
}

bool Expr::Factor::operator==(const Factor&) const = default;

Expr::Expr(Term term) : constant_(0) {
  if (term.factors.empty()) {
    constant_ = term.coefficient;
  } else if (term.coefficient != 0) {
    terms_.push_back(std::move(term));
  }
}

Expr Expr::symbol(SymbolId id) { return Expr(Term{{{Function::kSymbol, id, {}}}, 1}); }

Expr Expr::apply(Function function, const Expr& a, const Expr& b) {
  if (a.is_constant() && b.is_constant()) return compute(function, a.constant_, b.constant_);
  if (function == Function::kFloorDivide) {
    if (auto [quotient, remainder] = a.divide(b); b != 0 && remainder == 0) return quotient;
  } else if (a.terms_ == b.terms_) {
    const std::int64_t result = compute(function, a.constant_, b.constant_);
    if (is_comparison(function)) return result;
    return result == a.constant_ ? a : b;
  }
  const bool swap = (function == Function::kMin || function == Function::kMax) && b < a;
  return Expr(Term{{{function, 0, {swap ? b : a, swap ? a : b}}}, 1});
}

Expr operator+(const Expr& a, const Expr& b) {
  Expr sum = a;
  sum.constant_ = checked_add(a.constant_, b.constant_);
  for (const Expr::Term& term : b.terms_) {
    const auto place = std::ranges::lower_bound(sum.terms_, term, comes_before);
    if (place == sum.terms_.end() || place->factors != term.factors) {
      sum.terms_.insert(place, term);
      continue;
    }
    place->coefficient = checked_add(place->coefficient, term.coefficient);
    if (place->coefficient == 0) sum.terms_.erase(place);
  }
  return sum;
}

Expr operator*(const Expr& a, const Expr& b) {
  Expr product = checked_multiply(a.constant_, b.constant_);
  const auto add = [&](std::vector<Expr::Factor> factors, std::int64_t x, std::int64_t y) {
    product = product + Expr(Expr::Term{std::move(factors), checked_multiply(x, y)});
  };
  for (const Expr::Term& right : b.terms_) add(right.factors, right.coefficient, a.constant_);
  for (const Expr::Term& left : a.terms_) {
    add(left.factors, left.coefficient, b.constant_);
    for (const Expr::Term& right : b.terms_) {
      std::vector<Expr::Factor> factors;
      std::ranges::merge(left.factors, right.factors, std::back_inserter(factors));
      add(std::move(factors), left.coefficient, right.coefficient);
    }
  }
  return product;
}

std::optional<SymbolId> Expr::as_symbol() const {
  if (constant_ != 0 || terms_.size() != 1) return std::nullopt;
  const auto& [factors, coefficient] = terms_.front();
  if (coefficient != 1 || factors.size() != 1 || factors.front().function != Function::kSymbol) {
    return std::nullopt;
  }
  return factors.front().symbol;
}

std::int64_t Expr::known_multiple() const {
  std::int64_t multiple = std::abs(constant_);
  for (const Term& term : terms_) multiple = std::gcd(multiple, term.coefficient);
  return multiple;
}

std::int64_t Expr::evaluate_terms(std::span<const std::int64_t> symbols) const {
  std::int64_t sum = constant_;
  for (const Term& term : terms_) {
    std::int64_t product = term.coefficient;
    for (const Factor& factor : term.factors) {
      product = checked_multiply(
          product, factor.function == Function::kSymbol
                       ? symbols[factor.symbol]
                       : compute(factor.function, factor.operands[0].evaluate(symbols),
                                 factor.operands[1].evaluate(symbols)));
    }
    sum = checked_add(sum, product);
  }
  return sum;
}

Expr Expr::substitute(const std::function<Expr(SymbolId)>& replacement) const {
  Expr sum = constant_;
  for (const Term& term : terms_) {
    Expr product = term.coefficient;
    for (const Factor& factor : term.factors) {
      product = product * (factor.function == Function::kSymbol
                               ? replacement(factor.symbol)
                               : apply(factor.function, factor.operands[0].substitute(replacement),
                                       factor.operands[1].substitute(replacement)));
    }
    sum = sum + product;
  }
  return sum;
}

void Expr::for_each_symbol(const std::function<void(SymbolId)>& visit) const {
  for (const Term& term : terms_) {
    for (const Factor& factor : term.factors) {
      if (factor.function == Function::kSymbol) visit(factor.symbol);
      for (const Expr& operand : factor.operands) operand.for_each_symbol(visit);
    }
  }
}

Expr Expr::coefficient_of(SymbolId id) const {
  Expr coefficient;
  for (Term term : terms_) {
    if (std::erase(term.factors, Factor{Function::kSymbol, id, {}}) > 0) {
      coefficient = coefficient + Expr(std::move(term));
    }
  }
  return coefficient;
}

Expr::Term Expr::leading_term() const {
  return terms_.empty() ? Term{{}, constant_} : terms_.front();
}

Expr::Division Expr::divide(const Expr& divisor) const {
  if (divisor == 0) return {0, *this};
  const Term by = divisor.leading_term();
  Division result;
  for (Expr rest = *this; rest != 0;) {
    const Term lead = rest.leading_term();
    Term part{
        {}, compute(Function::kFloorDivide, std::abs(lead.coefficient), std::abs(by.coefficient))};
    if (part.coefficient == 0 || !std::ranges::includes(lead.factors, by.factors)) {
      result.remainder = result.remainder + Expr(lead);
      rest = rest - Expr(lead);
      continue;
    }
    if ((lead.coefficient < 0) != (by.coefficient < 0)) part.coefficient = -part.coefficient;
    std::ranges::set_difference(lead.factors, by.factors, std::back_inserter(part.factors));
    result.quotient = result.quotient + Expr(part);
    rest = rest - Expr(part) * divisor;
  }
  return result;
}

std::string Expr::to_string(const std::function<std::string(SymbolId)>& name) const {
  const auto show = [&](const Factor& factor) {
    if (factor.function == Function::kSymbol) return name(factor.symbol);
    const std::string a = factor.operands[0].to_string(name);
    const std::string b = factor.operands[1].to_string(name);
    return is_comparison(factor.function)
               ? concat('(', a, ' ', spelling(factor.function), ' ', b, ')')
               : concat(spelling(factor.function), '(', a, ", ", b, ')');
  };
  std::string text;
  const auto append = [&](std::int64_t coefficient, const std::string& factors) {
    std::string digits = std::to_string(coefficient);
    if (coefficient < 0) {
      text += text.empty() ? "-" : " - ";
      digits.erase(0, 1);
    } else if (!text.empty()) {
      text += " + ";
    }
    if (factors.empty()) {
      text += digits;
    } else {
      text += digits == "1" ? factors : digits + "*" + factors;
    }
  };
  for (const Term& term : terms_) append(term.coefficient, join(term.factors, "*", show));
  if (constant_ != 0 || text.empty()) append(constant_, "");
  return text;
}

std::string_view spelling(Function function) { return kSpellings[static_cast<int>(function)]; }

std::optional<Function> find_function(std::string_view spelled) {
  const auto* found = std::ranges::find(kSpellings, spelled);
  if (found == kSpellings.end() || spelled.empty()) return std::nullopt;
  return static_cast<Function>(found - kSpellings.begin());
}

Expr product_of(std::span<const Expr> factors) {
  return std::accumulate(factors.begin(), factors.end(), Expr(1), std::multiplies<>());
}

std::ostream& operator<<(std::ostream& out, const Expr& expr) {
  return out << expr.to_string([](SymbolId id) { return "s" + std::to_string(id); });
}

}  // namespace nock::graph
