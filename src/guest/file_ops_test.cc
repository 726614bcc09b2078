#include "guest/file_ops.h"

#include "support/temp_dir.h"

namespace space::guest {
namespace {

using Paths = std::vector<std::string>;

class FileOpsTest : public testing::Test {
 protected:
  FileOpsTest() {
    Must(Perform(wire::MakeDirectory{.path = root_ / "b/d"}));
    for (const char* file : {"z", "a", "b/c", "b/d/e"})
      Must(WriteFile(root_ / file, "12345", 0600));
    Must(Perform(wire::MakeSymlink{.path = root_ / "link", .target = "b"}));
  }

  Paths List(uint32_t depth, uint64_t skip = 0) {
    const auto listing =
        Must(Perform(wire::List{.path = root_.path(), .depth = depth, .skip = skip}));
    EXPECT_FALSE(listing.more);
    Paths paths;
    for (const auto& entry : listing.entries)
      paths.push_back(entry.path.substr(root_.path().size() + 1));
    return paths;
  }

  TempDir root_;
};

TEST_F(FileOpsTest, ListsDepthFirstAndFollowsNoLink) {
  EXPECT_EQ(List(1), (Paths{"a", "b", "link", "z"}));
  EXPECT_EQ(List(2), (Paths{"a", "b", "b/c", "b/d", "link", "z"}));
  EXPECT_EQ(List(9), (Paths{"a", "b", "b/c", "b/d", "b/d/e", "link", "z"}));
  EXPECT_THAT(Perform(wire::List{.path = root_ / "a"}), Fails(ErrorKind::kInvalid));
  EXPECT_THAT(Perform(wire::List{.path = root_ / "none"}), Fails(ErrorKind::kNotFound));
}

TEST_F(FileOpsTest, SkipResumesAtAnyEntry) {
  for (const uint32_t depth : {1, 2, 3}) {
    const Paths all = List(depth);
    for (size_t skip = 0; skip <= all.size(); ++skip) {
      EXPECT_EQ(List(depth, skip), Paths(all.begin() + skip, all.end())) << "depth " << depth;
    }
  }
}

TEST_F(FileOpsTest, StatDescribesALinkItself) {
  const wire::FileEntry file = Must(Perform(wire::Stat{.path = root_ / "a"})).entry;
  EXPECT_EQ(file.type, wire::FileType::kFile);
  EXPECT_EQ(file.size, 5U);
  EXPECT_EQ(file.mode, 0600U);
  const wire::FileEntry link = Must(Perform(wire::Stat{.path = root_ / "link"})).entry;
  EXPECT_EQ(link.type, wire::FileType::kSymlink);
  EXPECT_EQ(link.symlink_target, "b");
}

TEST_F(FileOpsTest, DetailsAreOfALinksTarget) {
  Must(Perform(wire::MakeSymlink{.path = root_ / "nowhere", .target = "gone"}));
  const wire::Listing listing = Must(Perform(wire::List{.path = root_.path(), .detailed = true}));
  ASSERT_EQ(listing.details.size(), 5U);
  EXPECT_EQ(listing.details[0].mode, 0600U);
  EXPECT_EQ(listing.details[0].resolved_target, "");
  EXPECT_EQ(listing.details[2].type, wire::FileType::kDirectory);
  EXPECT_THAT(listing.details[2].resolved_target, testing::MatchesRegex("/.*/b"));
  EXPECT_EQ(listing.details[3].type, wire::FileType::kSymlink);
  EXPECT_EQ(listing.details[3].resolved_target, root_ / "gone");
}

TEST_F(FileOpsTest, AMoveMakesParentsOnlyForWhatExists) {
  wire::Move move{.path = root_ / "none", .new_path = root_ / "x/y/a", .parents = true};
  EXPECT_THAT(Perform(move), Fails(ErrorKind::kNotFound));
  EXPECT_FALSE(Exists(root_ / "x"));
  move.path = root_ / "a";
  Must(Perform(move));
  EXPECT_EQ(Must(ReadFile(root_ / "x/y/a")), "12345");
}

TEST_F(FileOpsTest, RemovesATreeOnlyWhenAskedAndNeverThroughALink) {
  Must(Perform(wire::Remove{.path = root_ / "link", .recursive = true}));
  EXPECT_THAT(Perform(wire::Remove{.path = root_ / "b"}), Fails(ErrorKind::kConflict));
  EXPECT_TRUE(Exists(root_ / "b/d/e"));
  const wire::Remove tree{.path = root_ / "b", .recursive = true};
  Must(Perform(tree));
  EXPECT_EQ(List(9), (Paths{"a", "z"}));
  EXPECT_THAT(Perform(tree), Fails(ErrorKind::kNotFound));
}

}  // namespace
}  // namespace space::guest
