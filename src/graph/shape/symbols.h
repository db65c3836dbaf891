#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "graph/shape/expr.h"

namespace nock::graph {

struct Symbol {
  std::optional<std::int64_t> minimum;
  /// The value in the traced call. A symbol without one is late: data decides it, during a run.
  std::optional<std::int64_t> hint;
};

/// A graph's symbols, and the guards that their values must meet.
class Symbols {
 public:
  /// Adds a symbol, and the guard on its minimum.
  Expr add(Symbol symbol);

  /// Adds a guard unless it always holds. Returns false if the traced call would fail it.
  [[nodiscard]] bool require(const Expr& condition);
  [[nodiscard]] bool require_equal(const Expr& a, const Expr& b);

  /// Whether `a <= b` follows from the symbols' minimums. False means unknown.
  bool proves_at_most(const Expr& a, const Expr& b) const;

  /// A typical value, for choices that affect only speed.
  std::int64_t estimate(const Expr& expr) const { return expr.evaluate(estimates_); }
  bool is_late(const Expr& expr) const;

  const std::vector<Symbol>& all() const { return symbols_; }
  const std::vector<Expr>& guards() const { return guards_; }

 private:
  bool proves_nonnegative(const Expr& expr) const;
  bool proves_nonnegative(const Expr::Factor& factor) const;

  std::vector<Symbol> symbols_;
  std::vector<std::int64_t> estimates_;
  std::vector<Expr> guards_;
  std::set<Expr> known_;
};

}  // namespace nock::graph
