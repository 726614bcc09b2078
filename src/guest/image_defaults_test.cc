#include "guest/image_defaults.h"

#include "support/results.h"

namespace space::guest {
namespace {

wire::Configure Image() { return {{"PATH=/opt/bin", "A=image", "CA=image"}, "/app", "1234:5"}; }

TEST(ImageDefaults, RelativePathsStartAtTheWorkdir) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "/app"},     {".", "/app"}, {"./", "/app"}, {"a", "/app/a"},  {"./a", "/app/a"},
      {"/etc", "/etc"}, {"~", "~"},    {"~/a", "~/a"}, {"~a", "/app/~a"}};
  for (const auto& [path, resolved] : cases) {
    EXPECT_EQ(FromWorkdir(Image(), path), resolved);
    EXPECT_EQ(FromWorkdir({}, path), path);
  }
}

TEST(ImageDefaults, FillOnlyWhatARequestLeavesOut) {
  wire::Spawn spawn;
  ApplyDefaults(Image(), &spawn);
  EXPECT_EQ(spawn.user + spawn.cwd, "1234:5/app");
  wire::Move move{.user = "root", .path = "a", .new_path = "b"};
  ApplyDefaults(Image(), &move);
  EXPECT_EQ(Join({move.user, move.path, move.new_path}, " "), "root /app/a /app/b");
}

TEST(ImageDefaults, TheSandboxsVariablesWinUnlessTheyYield) {
  const wire::Identify identity{.env = {"A=sandbox", "B=fallback", "CA=fallback"},
                                .yielding = {"B", "CA"}};
  EXPECT_THAT(LayerEnvironment(Image(), identity),
              testing::ElementsAre("PATH=/opt/bin", "A=sandbox", "CA=image", "B=fallback"));
}

}  // namespace
}  // namespace space::guest
