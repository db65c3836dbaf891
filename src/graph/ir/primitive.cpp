#include "graph/ir/primitive.h"

#include <algorithm>
#include <iterator>

#include "graph/ir/shape_rules.h"

namespace nock::graph {
namespace {

using enum Kind;
using enum rules::Types;
using rules::pointwise;

/// A function that calls the C library once for each lane.
constexpr int kByLane = 200;

constexpr Primitive kPrimitives[] = {
    {"input", kInput, rules::input},
    {"view", kView, rules::view},
    {"constant", kConstant, rules::constant},
    {"size", kSize, rules::size},
    {"iota", kIota, rules::iota},

    {"copy", kPointwise, pointwise<1, kNative>, "$0", 0},
    {"cast", kPointwise, rules::cast, "cast<$T, $F>($0)", 1},
    {"select", kPointwise, rules::select, "select($0, $1, $2)", 1},

    {"add", kPointwise, pointwise<2, kNumber>, "add($0, $1)", 1},
    {"sub", kPointwise, pointwise<2, kNumber>, "sub($0, $1)", 1},
    {"mul", kPointwise, pointwise<2, kNumber>, "mul($0, $1)", 1},
    {"div", kPointwise, pointwise<2, kFloat>, "div($0, $1)", 10},
    {"neg", kPointwise, pointwise<1, kNumber>, "neg($0)", 1},
    {"abs", kPointwise, pointwise<1, kNumber>, "abs($0)", 1},
    {"sign", kPointwise, pointwise<1, kNumber>, "sign($0)", 4},
    {"maximum", kPointwise, pointwise<2, kNumber>, "maximum($0, $1)", 3},
    {"minimum", kPointwise, pointwise<2, kNumber>, "minimum($0, $1)", 3},
    {"copysign", kPointwise, pointwise<2, kFloat>, "copysign($0, $1)", 1},
    {"floor", kPointwise, pointwise<1, kFloat>, "floor($0)", 2},
    {"ceil", kPointwise, pointwise<1, kFloat>, "ceil($0)", 2},
    {"trunc", kPointwise, pointwise<1, kFloat>, "trunc($0)", 2},
    {"round", kPointwise, pointwise<1, kFloat>, "round($0)", 2},
    {"sqrt", kPointwise, pointwise<1, kFloat>, "sqrt($0)", 15},
    {"rsqrt", kPointwise, pointwise<1, kFloat>, "rsqrt($0)", 25},
    {"pow", kPointwise, pointwise<2, kNumber>, "pow($0, $1)", kByLane},

    {"divisor", kPointwise, pointwise<1, kInteger>, "checked_divisor(call, $0, $L)", 3},
    {"floor_divide", kPointwise, pointwise<2, kNumber>, "floor_divide($0, $1)", kByLane},
    {"trunc_divide", kPointwise, pointwise<2, kNumber>, "trunc_divide($0, $1)", kByLane},
    {"remainder", kPointwise, pointwise<2, kNumber>, "remainder($0, $1)", kByLane},
    {"fmod", kPointwise, pointwise<2, kNumber>, "fmod($0, $1)", kByLane},

    {"bit_and", kPointwise, pointwise<2, kBits>, "bit_and($0, $1)", 1},
    {"bit_or", kPointwise, pointwise<2, kBits>, "bit_or($0, $1)", 1},
    {"bit_xor", kPointwise, pointwise<2, kBits>, "bit_xor($0, $1)", 1},
    {"bit_not", kPointwise, pointwise<1, kBits>, "bit_not($0)", 1},
    {"shift_left", kPointwise, pointwise<2, kInteger>, "shift_left($0, $1)", 3},
    {"shift_right", kPointwise, pointwise<2, kInteger>, "shift_right($0, $1)", 3},

    {"equal", kPointwise, rules::comparison, "equal($0, $1)", 1},
    {"not_equal", kPointwise, rules::comparison, "not_equal($0, $1)", 1},
    {"less", kPointwise, rules::comparison, "less($0, $1)", 1},
    {"less_equal", kPointwise, rules::comparison, "less_equal($0, $1)", 1},

    {"exp", kPointwise, pointwise<1, kFloat>, "exp($0)", 15},
    {"exp2", kPointwise, pointwise<1, kFloat>, "exp2($0)", 15},
    {"expm1", kPointwise, pointwise<1, kFloat>, "expm1($0)", 20},
    {"log", kPointwise, pointwise<1, kFloat>, "log($0)", 25},
    {"log2", kPointwise, pointwise<1, kFloat>, "log2($0)", 25},
    {"log10", kPointwise, pointwise<1, kFloat>, "log10($0)", 25},
    {"log1p", kPointwise, pointwise<1, kFloat>, "log1p($0)", 30},
    {"tanh", kPointwise, pointwise<1, kFloat>, "tanh($0)", 25},
    {"sigmoid", kPointwise, pointwise<1, kFloat>, "sigmoid($0)", 25},
    {"erf", kPointwise, pointwise<1, kFloat>, "erf($0)", 30},
    {"sin", kPointwise, pointwise<1, kFloat>, "sin($0)", 30},
    {"cos", kPointwise, pointwise<1, kFloat>, "cos($0)", 30},
    {"erfc", kPointwise, pointwise<1, kFloat>, "erfc($0)", kByLane},
    {"tan", kPointwise, pointwise<1, kFloat>, "tan($0)", 40},
    {"asin", kPointwise, pointwise<1, kFloat>, "asin($0)", 40},
    {"acos", kPointwise, pointwise<1, kFloat>, "acos($0)", 40},
    {"atan", kPointwise, pointwise<1, kFloat>, "atan($0)", 40},
    {"atan2", kPointwise, pointwise<2, kFloat>, "atan2($0, $1)", 40},
    {"sinh", kPointwise, pointwise<1, kFloat>, "sinh($0)", 40},
    {"cosh", kPointwise, pointwise<1, kFloat>, "cosh($0)", 40},
    {"asinh", kPointwise, pointwise<1, kFloat>, "asinh($0)", kByLane},
    {"acosh", kPointwise, pointwise<1, kFloat>, "acosh($0)", kByLane},
    {"atanh", kPointwise, pointwise<1, kFloat>, "atanh($0)", kByLane},

    {"sum", kReduction, rules::reduction, "Sum", 2},
    {"product", kReduction, rules::reduction, "Product", 4},
    {"max", kReduction, rules::reduction, "Maximum", 3},
    {"min", kReduction, rules::reduction, "Minimum", 3},
    {"running_sum", kScan, rules::scan, "Sum", 4},
    {"running_product", kScan, rules::scan, "Product", 4},

    {"cat", kCat, rules::cat},
    {"gather", kGather, rules::gather},
    {"scatter", kScatter, rules::scatter},
    {"matmul", kMatmul, rules::matmul},
    {"attention", kAttention, rules::attention},

    {"call", kCall, rules::call},
    {"result", kResult, rules::result},
    {"updated", kUpdated, rules::updated},
    {"item", kItem, rules::item},
};

}  // namespace

const Primitive& primitive(std::string_view name) {
  const auto* found = std::ranges::find(kPrimitives, name, &Primitive::name);
  if (found == std::end(kPrimitives)) fail(ErrorKind::kValue, "there is no primitive '", name, "'");
  return *found;
}

}  // namespace nock::graph
