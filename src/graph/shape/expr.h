#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <optional>
#include <ostream>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace nock::graph {

using SymbolId = int;

/// An integer polynomial over symbols, in a canonical form, so `==` finds most equal sizes equal.
/// What is not polynomial, such as a division or a comparison, is kept as an opaque factor.
/// Comparisons are 1 or 0, so conditions are expressions too.
class Expr {
 public:
  enum class Function : std::uint8_t {
    kSymbol,
    kFloorDivide,
    kMin,
    kMax,
    kEqual,
    kNotEqual,
    kLess,
    kLessEqual,
  };

  struct Factor {
    Function function;
    SymbolId symbol;
    std::vector<Expr> operands;
    std::strong_ordering operator<=>(const Factor&) const;
    bool operator==(const Factor&) const;
  };

  struct Term {
    std::vector<Factor> factors;  ///< Sorted, and never empty.
    std::int64_t coefficient;
    auto operator<=>(const Term&) const = default;
  };

  Expr(std::int64_t constant = 0) : constant_(constant) {}  // NOLINT(*-explicit-*)
  static Expr symbol(SymbolId id);
  static Expr apply(Function function, const Expr& a, const Expr& b);

  friend Expr operator+(const Expr& a, const Expr& b);
  friend Expr operator*(const Expr& a, const Expr& b);
  friend Expr operator-(const Expr& a, const Expr& b) { return a + b * -1; }
  auto operator<=>(const Expr&) const = default;

  bool is_constant() const { return terms_.empty(); }
  std::int64_t constant_term() const { return constant_; }
  const std::vector<Term>& terms() const { return terms_; }
  /// The symbol, if that is all there is.
  std::optional<SymbolId> as_symbol() const;
  /// The largest number that divides every value. Zero for zero.
  std::int64_t known_multiple() const;

  /// The value when symbol `i` is `symbols[i]`. Throws on overflow or division by zero.
  std::int64_t evaluate(std::span<const std::int64_t> symbols) const {
    return terms_.empty() ? constant_ : evaluate_terms(symbols);
  }
  Expr substitute(const std::function<Expr(SymbolId)>& replacement) const;
  void for_each_symbol(const std::function<void(SymbolId)>& visit) const;
  /// What a step of `id` adds, for an expression that is linear in it.
  Expr coefficient_of(SymbolId id) const;

  struct Division;
  /// Polynomial division: `*this == quotient * divisor + remainder`, whatever the symbols are.
  Division divide(const Expr& divisor) const;

  /// Text that both the graph parser and a C++ compiler read.
  std::string to_string(const std::function<std::string(SymbolId)>& name) const;

 private:
  explicit Expr(Term term);
  Term leading_term() const;
  std::int64_t evaluate_terms(std::span<const std::int64_t> symbols) const;

  std::vector<Term> terms_;  ///< Sorted: highest degree first.
  std::int64_t constant_;
};

struct Expr::Division {
  Expr quotient;
  Expr remainder;
};

/// How a function is written: a name for a call, or an operator.
std::string_view spelling(Expr::Function function);
std::optional<Expr::Function> find_function(std::string_view spelled);

Expr product_of(std::span<const Expr> factors);

/// Prints symbols as `s0`, `s1` and so on.
std::ostream& operator<<(std::ostream& out, const Expr& expr);

}  // namespace nock::graph
