#include "launcher/secret_files.h"

#include <sys/stat.h>

#include <filesystem>

#include "support/temp_dir.h"

namespace space::launcher {
namespace {

class SecretFilesTest : public testing::Test {
 protected:
  SecretFilesTest() {
    Must(MakeDirectories(root_ / "folder/..data", 0700));
    for (const char* path : {"outside", "folder/plain", "folder/.hidden", "folder/..data/mounted"})
      Must(WriteFile(root_ / path, path));
  }

  void Link(const std::string& name, const std::string& target) {
    std::filesystem::create_symlink(target, root_ / ("folder/" + name));
  }
  Result<std::string> Read(const std::string& name) {
    TRY_ASSIGN(const Fd file, OpenSecretIn({root_ / "folder", true}, name));
    return ReadAll(file.get(), 100);
  }

  TempDir root_;
};

TEST_F(SecretFilesTest, FollowsLinksOnlyInsideTheFolder) {
  EXPECT_EQ(Must(Read("plain")), "folder/plain");
  Link("mounted", "..data/mounted");
  EXPECT_EQ(Must(Read("mounted")), "folder/..data/mounted");
  Link("relative", "../outside");
  Link("absolute", root_ / "outside");
  Link("indirect", "relative");
  Link("loop", "loop");
  for (const char* name : {"relative", "absolute", "indirect", "loop", "missing", ""})
    EXPECT_FALSE(Read(name)) << name;
}

TEST_F(SecretFilesTest, ANameIsNoPath) {
  for (const std::string& name :
       std::vector<std::string>{".", "..", ".hidden", "../outside", "..data/mounted",
                                root_ / "outside", StrCat("plain", '\0', "x")}) {
    EXPECT_THAT(Read(name), Fails(ErrorKind::kInvalid, "not a file's name"));
  }
}

TEST_F(SecretFilesTest, OpensOnlyRegularFilesAndNeverWaits) {
  ASSERT_EQ(mkfifo((root_ / "folder/fifo").c_str(), 0600), 0);
  Link("directory", "..data");
  for (const char* name : {"fifo", "directory"})
    EXPECT_THAT(Read(name), Fails(ErrorKind::kInvalid, "regular file"));
  EXPECT_THAT(OpenSecretIn({root_ / "folder/fifo"}, ""), Fails(ErrorKind::kInvalid));
}

TEST_F(SecretFilesTest, APlaceThatIsOneFileIgnoresTheName) {
  const Fd file = Must(OpenSecretIn({root_ / "folder/plain"}, "../outside"));
  EXPECT_EQ(Must(ReadAll(file.get(), 100)), "folder/plain");
}

}  // namespace
}  // namespace space::launcher
