#include "graph/exec/executor.h"

#include <gtest/gtest.h>

#include <map>

#include "graph/ir/parse.h"
#include "temporary_cache.h"
#include "throws_error.h"

namespace nock::graph {
namespace {

using testing::Each;
using testing::ElementsAre;

/// A host on the heap that knows what is still allocated.
class CountingHost : public Host {
 public:
  Memory allocate(std::int64_t bytes) override {
    std::vector<std::byte> block(bytes + 1);
    const Memory memory{reinterpret_cast<Storage*>(block.data()), block.data()};
    blocks[memory.storage] = std::move(block);
    ++allocations;
    return memory;
  }
  void retain(Storage* /*storage*/) noexcept override { ADD_FAILURE(); }
  void release(Storage* storage) noexcept override { EXPECT_EQ(blocks.erase(storage), 1); }
  void copy(const Tensor& /*to*/, const Tensor& /*from*/) override { ADD_FAILURE(); }
  int threads() override { return 3; }

  std::map<Storage*, std::vector<std::byte>> blocks;
  int allocations = 0;
};

/// Has `<name>.above.default`, which keeps the elements above its second argument.
class Library : public OperatorLibrary {
 public:
  Library(Host& host, std::string name) : host_(host), name_(std::move(name)) {}
  std::string name() const override { return name_; }
  std::unique_ptr<Operator> find(const std::string& name) const override {
    return name == name_ + ".above.default" ? std::make_unique<Above>(host_) : nullptr;
  }

 private:
  struct Above : Operator {
    explicit Above(Host& owner) : host(owner) {}
    void call(std::span<const Argument> arguments, std::vector<Tensor>& results) const override {
      const Tensor& x = *std::get<const Tensor*>(arguments[0].value);
      std::vector<float> kept;
      for (const float value :
           std::span(reinterpret_cast<float*>(x.memory.data), x.layout.size[0])) {
        if (value > std::get<double>(arguments[1].value)) kept.push_back(value);
      }
      results.push_back({host.allocate(4 * std::ssize(kept)), {kF32, 1, {std::ssize(kept)}, {1}}});
      std::ranges::copy(kept, reinterpret_cast<float*>(results.back().memory.data));
    }
    Host& host;
  };

  Host& host_;
  std::string name_;
};

class Execution : public testing::Test {
 protected:
  void build(std::string_view text) { program = compile(parse_graph(text), {&other, &library}); }

  std::unique_ptr<Plan> plan_for(std::int64_t length, std::string* why = nullptr) const {
    return make_plan(program, std::array{Layout{kF32, 1, {length}, {1}}}, why);
  }

  std::vector<float> run(std::vector<float> x) {
    const std::unique_ptr<Plan> plan = plan_for(std::ssize(x));
    executor.run(*plan, std::array{Memory{nullptr, reinterpret_cast<std::byte*>(x.data())}});
    const auto* first = reinterpret_cast<float*>(executor.output_memory(0).data);
    std::vector<float> result(first, first + executor.output_layout(0).size[0]);
    executor.release_outputs();
    return result;
  }

  TemporaryCache cache;
  CountingHost host;
  Library other{host, "other"};
  Library library{host, "test"};
  Executor executor{host};
  std::shared_ptr<const Program> program;
};

constexpr std::string_view kInput = "symbol s0 minimum 2 hint 4\n%0 = input(\"x\") : f32[s0]\n";

TEST_F(Execution, OneProgramServesEveryLengthThatItsGuardsAllow) {
  build(concat(kInput, "%1 = mul(%0, %0) %2 = sum(%1, [0]) %3 = sub(%2, %1) return(%3)"));
  EXPECT_THAT(run({1, 2, 3}), ElementsAre(13, 10, 5));
  EXPECT_THAT(run(std::vector<float>(300'001, 2)), Each(1'200'000));
  EXPECT_EQ(host.allocations, 2);
  EXPECT_TRUE(host.blocks.empty());

  std::string why;
  EXPECT_EQ(plan_for(1, &why), nullptr);
  EXPECT_EQ(why, "the guard (2 <= s0) fails for s0 = 1");
  EXPECT_EQ(make_plan(program, std::array{Layout{kF32, 1, {4}, {2}}}, &why), nullptr);
  EXPECT_EQ(why, "x is f32[4]{2}, not f32[s0]");
}

TEST_F(Execution, ALongChainOfKernelsReusesTwoSlotsOfTheArena) {
  std::string text(kInput);
  for (int last = 0; last < 60; last += 2) {
    // Reading backwards keeps each step out of the one before it.
    text += concat('%', last + 1, " = view(%", last, ", s0 - 1) : f32[s0]{-1}\n%", last + 2,
                   " = add(%", last + 1, ", %0)\n");
  }
  build(text + "return(%60)");
  EXPECT_EQ(plan_for(1000)->first.launches.size(), 30);
  EXPECT_LT(plan_for(1000)->first.arena_bytes, 3 * 4000);
  EXPECT_GT(plan_for(200'000)->first.runs.front().threads, 1);

  std::vector<float> x(200'000, 1);
  x.front() = 0;
  const std::vector<float> y = run(x);
  EXPECT_THAT((std::array{y.front(), y[1], y.back()}), ElementsAre(15, 31, 16));
}

TEST_F(Execution, DataDecidesTheSizesOfTheNextSlice) {
  build(R"(symbol s0 minimum 2 hint 4
    symbol s1 minimum 0
    guard (s1 <= 2)
    %0 = input("x") : f32[s0]
    %1 = neg(%0)
    %2 = call(%1, "test.above.default", [$0, float(0.5)])
    %3 = result(%2, 0) : f32[s1]
    %4 = mul(%3, %3)
    return(%4))");
  EXPECT_EQ(program->slices.size(), 2);
  EXPECT_THAT(run({1, -2, -3}), ElementsAre(4, 9));
  EXPECT_THAT(run({1, 2}), ElementsAre());
  EXPECT_THAT([&] { run({-1, -1, -1}); }, throws_error(ErrorKind::kRuntime, "fails for s1 = 3"));
  EXPECT_TRUE(host.blocks.empty());
}

TEST_F(Execution, AFaultOnAnyThreadIsThrownAndLeavesNothingBehind) {
  build(concat(kInput, R"(%1 = cast(%0, i64)
    %2 = view(%0, 0) : f32[s0, s0]{0, 1}
    %3 = gather(%2, %1, false)
    return(%3))"));
  std::vector<float> x(100'000, 7);
  x.back() = -1;
  EXPECT_THAT([&] { run(x); }, throws_error(ErrorKind::kIndex, "index -1", "100000"));
  EXPECT_TRUE(host.blocks.empty());
  x.back() = 0;
  EXPECT_THAT(run(x), Each(7));
}

TEST_F(Execution, AnUnknownOperatorListsTheLibrariesSearched) {
  EXPECT_THAT([&] { build("%0 = call(\"no.such.operator\", []) return()"); },
              throws_error(ErrorKind::kValue, "no.such.operator", "[other, test]"));
}

}  // namespace
}  // namespace nock::graph
