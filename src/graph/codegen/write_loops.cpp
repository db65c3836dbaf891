#include "graph/codegen/write_loops.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <numeric>

#include "tensor/dtype.h"

namespace nock::graph {
namespace {

using Op = Term::Op;
using Level = LoopPlan::Level;

/// Threads and tiles cut columns only at multiples of this, and no vector has more lanes.
constexpr std::int64_t kColumnUnit = 16;
/// Rows up to this long are never cut, so their loop has constant bounds.
constexpr std::int64_t kShortRow = 1024;

std::string constant_literal(const Term& term) {
  const std::int64_t bits = term.expr.constant_term();
  if (is_floating(term.dtype)) {
    return concat(term.dtype, '(', float_literal(std::bit_cast<double>(bits)), ')');
  }
  if (term.dtype == kBool) return bits != 0 ? "-1" : "0";
  if (bits == std::numeric_limits<std::int64_t>::min()) return concat(term.dtype, "(1ULL << 63)");
  return concat(term.dtype, '(', bits, ')');
}

class LoopWriter {
 public:
  LoopWriter(const LoopNest& nest, const LoopPlan& plan, KernelOperands& operands)
      : nest_(nest), terms_(nest.terms()), plan_(plan), operands_(operands) {}

  Code write() && {
    if (plan_.vector_loop >= 0) code_.line("constexpr int N = kLanes<", plan_.widest, ">;");
    write_scratch();
    write_outer_terms(Level::kKernel, 0);
    open_rows();
    if (plan_.has_columns()) {
      write_outer_terms(Level::kRow, 0);
      open_sweep(plan_.vector_loop, "columns");
    }
    for (int pass = 0; pass < std::ssize(plan_.passes); ++pass) {
      write_outer_terms(plan_.has_columns() ? Level::kColumn : Level::kRow, pass);
      write_pass(pass);
    }
    code_.close_to(0);
    return std::move(code_);
  }

 private:
  std::string formula(const Expr& expr) { return operands_.formula(expr); }
  std::span<const Expr> lengths() const { return nest_.lengths(); }
  bool is_vector(TermId id) const { return plan_.terms[id].is_vector; }
  static std::string name(TermId id) { return concat('t', id); }

  /// The term as a vector if `wide`, whether or not it varies.
  std::string value(TermId id, bool wide) const {
    return wide && !is_vector(id) ? concat("splat<N>(", name(id), ')') : name(id);
  }

  void open_rows() {
    const auto row_lengths = lengths().first(plan_.row_loops);
    const std::string rows = formula(product_of(row_lengths));
    if (!nest_.has(Op::kProduct)) {
      const Expr width = plan_.has_columns() ? lengths()[plan_.vector_loop] : 1;
      if (plan_.is_tiled) {
        code_.open(concat("for_each_tile(share_block(call, ", rows, ", ", formula(width),
                          "), [&](Range rows, Range columns) NOCK_INLINE_LAMBDA"),
                   "});");
      } else if (width.is_constant() && width.constant_term() <= kShortRow) {
        code_.line("const Range rows = share(call, ", rows, ");");
        if (plan_.has_columns()) code_.line("const Range columns{0, ", width, "};");
      } else {
        code_.line("const Block block = share_block(call, ", rows, ", ", formula(width), ");");
        code_.line("const Range rows = block.rows, columns = block.columns;");
      }
    }
    code_.open("for (i64 row = rows.begin; row < rows.end; ++row)");
    split_counter(code_, operands_, "row", row_lengths);
  }

  void open_sweep(int loop, const std::string& range) {
    const std::int64_t multiple = std::gcd(lengths()[loop].known_multiple(), kColumnUnit);
    code_.open(concat("sweep<N, ", multiple, ">(", range, ", [&](i64 i", loop,
                      ", auto lanes) NOCK_INLINE_LAMBDA"),
               "});");
  }

  void write_outer_terms(Level level, int pass) {
    for (TermId id = 0; id < std::ssize(terms_); ++id) {
      if (plan_.terms[id].level == level && plan_.terms[id].pass == pass) write_term(id);
    }
  }

  void write_pass(int pass) {
    const std::vector<TermId>& members = plan_.passes[pass];
    if (members.empty()) return;
    const bool wide = plan_.vector_loop >= 0;
    for (const TermId id : members) {
      if (terms_[id].op != Op::kReduce && terms_[id].op != Op::kScan) continue;
      code_.line(terms_[id].primitive->expression, '<', terms_[id].dtype,
                 wide ? ", N> a" : ", 1> a", id, ';');
    }
    const std::size_t depth = code_.depth();
    for (int loop = plan_.first_inner; loop < nest_.depth(); ++loop) {
      const std::string length = formula(lengths()[loop]);
      if (loop == plan_.vector_loop) {
        open_sweep(loop, concat("{0, ", length, '}'));
      } else {
        code_.open(concat("for (i64 i", loop, " = 0; i", loop, " < ", length, "; ++i", loop, ')'));
      }
    }
    for (const TermId id : members) write_inner_term(id, wide);
    code_.close_to(depth);
  }

  void write_inner_term(TermId id, bool wide) {
    const Term& term = terms_[id];
    const TermId kept_in = plan_.terms[id].kept_in;
    if (term.op == Op::kReduce || term.op == Op::kScan) {
      code_.line('a', id, ".add(", value(term.operands[0], wide), wide ? ", lanes);" : ");");
      if (term.op == Op::kReduce) return;
    }
    if (!written_.insert(id).second && kept_in != LoopPlan::kNotKept) {
      define(id, kept_in == LoopPlan::kSpilled ? contiguous_load(spill_address(id), is_vector(id))
                                               : load(kept_in));
      return;
    }
    write_term(id);
    if (kept_in == LoopPlan::kSpilled) {
      code_.line("store(", spill_address(id), ", ", name(id), is_vector(id) ? ", lanes);" : ");");
    }
  }

  /// A spilled term has a place for each inner iteration, and for each lane of columns.
  std::string spill_formula(const Expr& iterations) {
    return plan_.has_columns() ? concat("N*(", formula(iterations), ')') : formula(iterations);
  }

  std::string spill_address(TermId id) {
    Expr flat = 0;
    for (int loop = plan_.first_inner; loop < nest_.depth(); ++loop) {
      flat = flat * lengths()[loop] + loop_counter(loop);
    }
    return concat("kept", id, " + ", spill_formula(flat));
  }

  void write_scratch() {
    std::vector<TermId> spilled;
    for (TermId id = 0; id < std::ssize(terms_); ++id) {
      if (plan_.terms[id].kept_in == LoopPlan::kSpilled) spilled.push_back(id);
    }
    if (spilled.empty()) return;
    const std::string count = spill_formula(product_of(lengths().subspan(plan_.first_inner)));
    const auto sized = [&](TermId id) {
      return concat('<', code_name(terms_[id].dtype), ">(", count, ')');
    };
    code_.line("Scratch scratch(call, Scratch::bytes", join(spilled, " + Scratch::bytes", sized),
               ");");
    for (const TermId id : spilled) code_.line("auto* kept", id, " = scratch.take", sized(id), ';');
  }

  void define(TermId id, const std::string& expression) {
    code_.line("const auto ", name(id), " = ", expression, ';');
  }

  void write_term(TermId id) {
    const Term& term = terms_[id];
    const bool wide = is_vector(id);
    switch (term.op) {
      case Op::kConstant: return define(id, constant_literal(term));
      case Op::kIndex: return define(id, wide ? lane_offsets(term, term.expr) : index(term.expr));
      case Op::kLoad: return define(id, load(id));
      case Op::kApply: return define(id, application(term, wide));
      case Op::kStore: return write_store(id);
      case Op::kProduct:
        return define(id, wide ? concat("load<N>(tile[row - rows.begin] + (i", plan_.vector_loop,
                                        " - columns.begin))")
                               : "*tile[row - rows.begin]");
      case Op::kCheck:
        return define(
            id, concat("checked_index<", term.flag ? "true" : "false", ">(call, ",
                       name(term.operands[0]), ", ", formula(term.expr), wide ? ", lanes)" : ")"));
      default: return define(id, concat('a', id, wide ? ".lanewise()" : ".total()"));
    }
  }

  std::string application(const Term& term, bool wide) const {
    std::string text;
    const std::string_view pattern = term.primitive->expression;
    for (std::size_t at = 0; at < pattern.size(); ++at) {
      if (pattern[at] != '$') {
        text += pattern[at];
        continue;
      }
      switch (const char key = pattern[++at]) {
        case 'T': text += code_name(term.dtype); break;
        case 'F': text += code_name(terms_[term.operands[0]].dtype); break;
        case 'L': text += wide ? "lanes" : "Full{}"; break;
        default: text += value(term.operands[key - '0'], wide);
      }
    }
    return text;
  }

  std::string index(const Expr& expr) { return concat("i64(", formula(expr), ')'); }
  Expr lane_step(const Term& term) const { return step_of(term, plan_.vector_loop); }

  /// `first` in lane 0, and a step of the vector loop more in each further lane.
  std::string lane_offsets(const Term& term, const Expr& first) {
    return concat("iota<i64, N>() * ", index(lane_step(term)), " + ", index(first));
  }

  std::string address(const Term& term, const Expr& offset) {
    return operands_.address(term.buffer, term.dtype, offset);
  }

  static std::string contiguous_load(const std::string& address, bool wide) {
    return wide ? concat("load<N>(", address, ", lanes)") : concat("load<1>(", address, ')');
  }

  /// Reads the memory that a load or a store names.
  std::string load(TermId id) {
    const Term& term = terms_[id];
    Expr uniform = term.expr;
    std::string scattered;
    for (const TermId check : term.operands) {
      const Expr stride = term.expr.coefficient_of(kFirstCheckedIndex + check);
      if (terms_[check].op != Op::kCheck || !is_vector(check)) continue;
      if (uniform.coefficient_of(kFirstCheckedIndex + check) == 0) continue;
      uniform = uniform - stride * checked_index(check);
      scattered += concat(" + ", name(check), " * ", index(stride));
    }
    if (!scattered.empty()) {
      return concat("gather(", address(term, uniform), ", ", lane_offsets(term, 0), scattered,
                    ", lanes)");
    }
    if (!is_vector(id) || lane_step(term) == 1) {
      return contiguous_load(address(term, term.expr), is_vector(id));
    }
    return concat("load_strided<N>(", address(term, term.expr), ", ", formula(lane_step(term)),
                  ", lanes)");
  }

  void write_store(TermId id) {
    const Term& term = terms_[id];
    const bool wide = is_vector(id);
    std::string stored = value(term.operands[0], wide);
    if (term.flag) stored = concat("add(", load(id), ", ", stored, ')');
    const std::string target = address(term, term.expr);
    if (!wide || lane_step(term) == 1) {
      code_.line("store(", target, ", ", stored, wide ? ", lanes);" : ");");
    } else {
      code_.line("store_strided(", target, ", ", formula(lane_step(term)), ", ", stored,
                 ", lanes);");
    }
  }

  const LoopNest& nest_;
  const std::vector<Term>& terms_;
  const LoopPlan& plan_;
  KernelOperands& operands_;
  Code code_;
  std::set<TermId> written_;
};

}  // namespace

Code write_loops(const LoopNest& nest, const LoopPlan& plan, KernelOperands& operands) {
  return LoopWriter(nest, plan, operands).write();
}

}  // namespace nock::graph
