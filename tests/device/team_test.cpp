#include "device/cpu/team.h"

#include <gtest/gtest.h>

#include <array>

namespace nock::cpu {
namespace {

struct Relay {
  std::array<int, 8> round{};
  std::atomic<int> members = 0;
  std::atomic<int> stale = 0;
};

void pass_rounds(void* context, Member& member) noexcept {
  auto& relay = *static_cast<Relay*>(context);
  ++relay.members;
  for (int round = 1; round <= 200; ++round) {
    relay.round[member.index()] = round;
    member.barrier();
    if (relay.round[(member.index() + 1) % member.count()] != round) ++relay.stale;
    member.barrier();
  }
}

TEST(Team, ABarrierOrdersTheMembersEvenWithMoreThreadsThanCores) {
  Relay relay;
  run_team(5, 8, pass_rounds, &relay);
  EXPECT_EQ(relay.members, 5);
  EXPECT_EQ(relay.stale, 0);
}

TEST(Team, WorksWhenFewerThreadsArriveThanAreWanted) {
  Relay relay;
  run_team(8, 2, pass_rounds, &relay);
  EXPECT_EQ(relay.members, 2);
  EXPECT_EQ(relay.stale, 0);
}

}  // namespace
}  // namespace nock::cpu
