#include "api/dialect/route.h"

#include <gtest/gtest.h>

namespace space::api {
namespace {

using Words = std::vector<std::string>;

TEST(MatchPath, ReturnsWhatStoodInTheBraces) {
  EXPECT_EQ(MatchPath("/health", {"health"}), Words{});
  EXPECT_EQ(MatchPath("/s/{id}", {"s", "a/b"}), Words{"a/b"});
  EXPECT_EQ(MatchPath("/s/{id}/p/{pid}:kill", {"s", "1", "p", "2:kill"}), (Words{"1", "2"}));
}

TEST(MatchPath, MatchesWholeSegmentsAndActions) {
  for (const Words& path :
       {Words{}, {"s"}, {"S", "1"}, {"s", ""}, {"s", "1", ""}, {"s", "1:kill"}}) {
    EXPECT_EQ(MatchPath("/s/{id}", path), std::nullopt) << testing::PrintToString(path);
  }
  for (const char* last : {"1", ":kill", "1:killer", "1:2:kill"}) {
    EXPECT_EQ(MatchPath("/s/{id}:kill", {"s", last}), std::nullopt) << last;
  }
}

}  // namespace
}  // namespace space::api
