#include <gtest/gtest.h>

#include <random>

#include "graph/ir/parse.h"
#include "graph/ir/print.h"
#include "throws_error.h"

namespace nock::graph {
namespace {

constexpr std::string_view kEverySyntax = R"(symbol s0 minimum 2 hint 5
symbol s1 minimum 0
guard (2 <= s0)
guard (0 <= s1)
guard (floor_divide(s0, 2) != 3)
%0 = input("a \"quoted\" \\ name") : bf16[s0, 4]{1, s0}
%1 = cast(%0, f32) : f32[s0, 4]
%2 = constant(float(-inf)) : f32[]
%3 = maximum(%1, %2) : f32[s0, 4]
%4 = view(%3, 4*s0 - 4) : f32[s0]{-4}
%5 = call(%4, "some.operator.default", [$0, none, [true, -s0], float(1e-07), complex(1, -2)])
%6 = result(%5, 0) : i64[s1]
return(%6, %4)
)";

TEST(Text, ReadsBackAsItWasPrinted) { EXPECT_EQ(concat(parse_graph(kEverySyntax)), kEverySyntax); }

TEST(Text, TypesThatFollowFromTheOperandsMayBeLeftOut) {
  const Graph graph = parse_graph(R"(%0 = input("x") : f32[3, 1]
    %1 = input("y") : f32[5]
    %2 = less(%0, %1)
    return(%2))");
  EXPECT_EQ(concat(graph[2].type), "bool[3, 5]");
}

TEST(Text, DamageGivesAnErrorOrAValidGraph) {
  std::mt19937 random(3);
  int refused = 0;
  for (int trial = 0; trial < 3000; ++trial) {
    std::string text(kEverySyntax);
    text[random() % text.size()] = kEverySyntax[random() % text.size()];
    try {
      const std::string printed = concat(parse_graph(text));
      ASSERT_EQ(concat(parse_graph(printed)), printed);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 1500);
}

class Verifier : public testing::TestWithParam<std::pair<const char*, const char*>> {};

TEST_P(Verifier, NamesTheFault) {
  const std::string text = concat(R"(symbol s0 minimum 0
    %0 = input("x") : f32[2, 3]
    %1 = input("y") : i64[3]
    )",
                                  GetParam().first);
  EXPECT_THAT([&] { parse_graph(text); }, throws_error(ErrorKind::kValue, GetParam().second));
}

INSTANTIATE_TEST_SUITE_P(
    Faults, Verifier,
    testing::ValuesIn(std::vector<std::pair<const char*, const char*>>{
        {"%2 = add(%0, %1) return()", "line 4: add(f32[2, 3], i64[3]): operands must have one"},
        {"%2 = add(%0, %2) return()", "%2 is not defined"},
        {"%2 = exp(%1) return()", "does not take i64"},
        {"%2 = exp(%0) : f32[3, 2] return()", "must be equal"},
        {"%2 = matmul(%0, %0) return()", "must be equal"},
        {"%2 = sum(%0, [2]) return()", "no axis 2"},
        {"%2 = view(%0, 1) : f32[6] return()", "reaches outside"},
        {"%2 = view(%0, 0) : f32[2]{-1} return()", "reaches outside"},
        {"%2 = iota(s0) return()", "uses s0 before"},
        {"%2 = iota(s1) return()", "s1 is not declared"},
        {"%2 = frobnicate(%0) return()", "no primitive 'frobnicate'"},
        {"%2 = call(%0, \"f\", []) %3 = result(%2, 0) : f32[s0] %4 = scatter(%0, %0, false, false) "
         "return()",
         "reads the tensor that it writes"},
        {"%2 = call(%0, \"f\", []) %3 = result(%2, 0) : f32[s0] %4 = updated(%2, %0) %5 = exp(%0) "
         "return()",
         "after it was overwritten"},
        {"%2 = call(\"f\", []) %3 = exp(%0) %4 = result(%2, 0) : f32[] return()", "right after"},
    }));

}  // namespace
}  // namespace nock::graph
