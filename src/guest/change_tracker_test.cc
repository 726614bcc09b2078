#include "guest/change_tracker.h"

#include <gtest/gtest.h>

namespace space::guest {
namespace {

TEST(MatchesAny, AGlobWithoutASlashMatchesAnyName) {
  EXPECT_TRUE(MatchesAny({"*.py"}, "src/deep/a.py"));
  EXPECT_TRUE(MatchesAny({"*.c", "node_modules"}, "web/node_modules/x/index.js"));
  EXPECT_FALSE(MatchesAny({"*.py"}, "a.pyc"));
  EXPECT_FALSE(MatchesAny({"a*z"}, "a/z"));
  EXPECT_FALSE(MatchesAny({}, "a"));
}

TEST(MatchesAny, AGlobWithASlashMatchesFromTheRoot) {
  EXPECT_TRUE(MatchesAny({"src/*.py"}, "src/a.py"));
  EXPECT_TRUE(MatchesAny({"build/**"}, "build/x/y.o"));
  EXPECT_FALSE(MatchesAny({"src/*.py"}, "vendor/src/a.py"));
}

TEST(MatchesAny, TwoStarsMayStandForNoDirectory) {
  EXPECT_TRUE(MatchesAny({"**/src/*.py"}, "src/a.py"));
  EXPECT_TRUE(MatchesAny({"**/src/*.py"}, "x/y/src/a.py"));
  EXPECT_FALSE(MatchesAny({"**/src/*.py"}, "mysrc/a.py"));
  EXPECT_TRUE(MatchesAny({"src/**/*.py"}, "src/x/a.py"));
  EXPECT_TRUE(MatchesAny({"src/**/*.py"}, "src/a.py"));
}

}  // namespace
}  // namespace space::guest
