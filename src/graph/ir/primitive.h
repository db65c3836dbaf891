#pragma once

#include <cstdint>
#include <string_view>

namespace nock::graph {

class Graph;
struct Node;

/// How the compiler treats a primitive. `docs/compiler.md` gives each one's operands and meaning.
enum class Kind : std::uint8_t {
  kInput,
  kView,
  kConstant,
  kSize,
  kIota,
  kPointwise,
  kGather,
  kReduction,
  kScan,
  kCat,
  kScatter,
  kMatmul,
  kAttention,
  kCall,
  kResult,
  kUpdated,
  kItem,
};

struct Primitive {
  std::string_view name;
  Kind kind;
  /// Checks a new node and works out its type, adding any guards that it needs.
  void (*shape_rule)(Graph& graph, Node& node);
  /// For a pointwise primitive, C++ that computes it: `$0` to `$2` are the operands, `$T` and `$F`
  /// the types of the result and of the first operand, and `$L` the lanes that count.
  /// For a reduction or a scan, its accumulator.
  std::string_view expression = {};
  /// Roughly how many vector instructions it takes.
  int cost = 0;
};

/// Throws if there is none.
const Primitive& primitive(std::string_view name);

}  // namespace nock::graph
