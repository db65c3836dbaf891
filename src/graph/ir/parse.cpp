#include "graph/ir/parse.h"

#include <algorithm>
#include <charconv>

#include "graph/ir/verify.h"
#include "tensor/dtype.h"

namespace nock::graph {
namespace {

constexpr int kMaxNesting = 64;

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  std::string_view rest() const { return rest_; }

  Graph graph() {
    Graph graph;
    while (accept("symbol")) {
      expect(concat('s', graph.symbols().all().size()));
      Symbol symbol;
      if (accept("minimum")) symbol.minimum = number<std::int64_t>();
      if (accept("hint")) symbol.hint = number<std::int64_t>();
      graph.symbols().add(symbol);
    }
    while (accept("guard")) {
      if (!graph.symbols().require(sum())) fail(ErrorKind::kValue, "the hints fail this guard");
    }
    while (!accept("return")) {
      expect(concat('%', graph.size()));
      expect("=");
      graph.add(node());
    }
    expect("(");
    list(")", [&] {
      expect("%");
      graph.add_output(number<ValueId>());
    });
    if (!peek().empty()) unexpected("the end");
    return graph;
  }

 private:
  /// Counts how deep the parser has recursed.
  struct Nested {
    explicit Nested(int& counter) : depth(counter) {
      if (++depth > kMaxNesting) fail(ErrorKind::kValue, "nesting is limited to ", kMaxNesting);
    }
    ~Nested() { --depth; }
    int& depth;
  };

  std::string_view peek() {
    rest_.remove_prefix(std::min(rest_.size(), rest_.find_first_not_of(" \t\r\n")));
    return rest_;
  }

  std::string_view peek_span(std::string_view characters) {
    const std::string_view next = peek();
    return next.substr(0, next.find_first_not_of(characters));
  }

  std::string_view peek_word() { return peek_span("abcdefghijklmnopqrstuvwxyz_0123456789"); }

  bool accept(std::string_view token) {
    if (!peek().starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  [[noreturn]] void unexpected(std::string_view wanted) {
    fail(ErrorKind::kValue, "expected ", wanted, " before '", peek().substr(0, 20), "'");
  }

  void expect(std::string_view token) {
    if (!accept(token)) unexpected(concat('\'', token, '\''));
  }

  template <class T>
  T number() {
    T value{};
    const std::string_view next = peek();
    const auto [end, error] = std::from_chars(next.begin(), next.end(), value);
    if (error != std::errc{}) unexpected("a number");
    rest_ = {end, next.end()};
    return value;
  }

  template <class ParseOne>
  void list(std::string_view close, ParseOne parse_one) {
    if (accept(close)) return;
    parse_one();
    while (accept(",")) parse_one();
    expect(close);
  }

  Expr sum() {
    const Nested nested(depth_);
    Expr total = product();
    for (;;) {
      if (accept("+")) {
        total = total + product();
      } else if (accept("-")) {
        total = total - product();
      } else {
        return total;
      }
    }
  }

  Expr product() {
    const bool is_number = peek_span("-0123456789").size() > 1;
    Expr total = !is_number && accept("-") ? factor() * -1 : factor();
    while (accept("*")) total = total * factor();
    return total;
  }

  Expr factor() {
    if (accept("s")) return Expr::symbol(number<SymbolId>());
    auto function = find_function(peek_word());
    if (function) expect(spelling(*function));
    if (!accept("(")) return number<std::int64_t>();
    const Expr first = sum();
    if (function) {
      expect(",");
    } else {
      function = find_function(peek_span("=!<"));
      if (!function) unexpected("a comparison");
      expect(spelling(*function));
    }
    const Expr second = sum();
    expect(")");
    return Expr::apply(*function, first, second);
  }

  std::string quoted() {
    std::string text;
    for (bool escaped = false; !rest_.empty();) {
      const char next = rest_.front();
      rest_.remove_prefix(1);
      if (next == '"' && !escaped) return text;
      escaped = next == '\\' && !escaped;
      if (!escaped) text += next;
    }
    unexpected("a closing quote");
  }

  std::optional<DType> dtype() {
    const std::optional<DType> found = find_dtype(peek_word());
    if (found) expect(name_of(*found));
    return found;
  }

  Attribute attribute() {
    const Nested nested(depth_);
    if (accept("none")) return {};
    if (accept("true")) return {true};
    if (accept("false")) return {false};
    if (accept("\"")) return {quoted()};
    if (accept("$")) return {Attribute::Operand{number<int>()}};
    if (const auto found = dtype()) return {*found};
    if (accept("[")) {
      Attribute::List elements;
      list("]", [&] { elements.push_back(attribute()); });
      return {std::move(elements)};
    }
    const bool is_complex = accept("complex(");
    if (!is_complex && !accept("float(")) return {sum()};
    Attribute parsed{number<double>()};
    if (is_complex) {
      expect(",");
      parsed.value = std::complex(parsed.as<double>(), number<double>());
    }
    expect(")");
    return parsed;
  }

  Sizes sizes(std::string_view close) {
    Sizes parsed;
    list(close, [&] { parsed.push_back(sum()); });
    return parsed;
  }

  Node node() {
    Node parsed{&primitive(peek_word()), {}, {}, {}};
    expect(parsed.primitive->name);
    expect("(");
    list(")", [&] {
      if (accept("%")) {
        parsed.operands.push_back(number<ValueId>());
      } else {
        parsed.attributes.push_back(attribute());
      }
    });
    if (!accept(":")) return parsed;
    const std::optional<DType> declared = dtype();
    if (!declared) unexpected("a type");
    expect("[");
    parsed.type = {*declared, sizes("]"), {}};
    parsed.type.strides = accept("{") ? sizes("}") : contiguous_strides(parsed.type.sizes);
    return parsed;
  }

  std::string_view rest_;
  int depth_ = 0;
};

}  // namespace

Graph parse_graph(std::string_view text) {
  Parser parser(text);
  Graph graph;
  try {
    graph = parser.graph();
  } catch (const Error& error) {
    std::string_view read = text.substr(0, text.size() - parser.rest().size());
    read = read.substr(0, read.find_last_not_of(" \t\r\n") + 1);
    fail(error.kind(), "line ", std::ranges::count(read, '\n') + 1, ": ", error.what());
  }
  verify(graph);
  return graph;
}

}  // namespace nock::graph
