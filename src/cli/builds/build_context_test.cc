#include "cli/builds/build_context.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/subprocess.h"
#include "support/temp_dir.h"

namespace space::cli {
namespace {

class BuildContextTest : public testing::Test {
 protected:
  void Put(const std::string& name, std::string_view text = "") {
    Must(MakeDirectories(ParentPath(folder_ / name), 0755));
    Must(WriteFile(folder_ / name, text));
  }
  std::string Archive(const std::string& dockerfile = "") {
    const BuildContext context = Must(FindBuildContext(folder_.path(), dockerfile));
    const Fd file = Must(Open(outside_ / "tar", O_WRONLY | O_CREAT | O_TRUNC));
    Must(WriteFolderArchive(context.folder, context.ignored, file.get()));
    return Must(ReadFile(outside_ / "tar"));
  }
  std::string Names(const std::string& dockerfile = "") {
    Archive(dockerfile);
    return Must(CaptureOutput({"tar", "--quoting-style=literal", "-tf", outside_ / "tar"}, kMiB));
  }

  TempDir folder_;
  TempDir outside_;
};

TEST_F(BuildContextTest, HoldsWhatTheBuilderNeedsEvenIfThatIsIgnored) {
  Put("Dockerfile");
  Put(".dockerignore", "*\n!src");
  Put(".env");
  Put("out/big");
  Put("src/caf\xe9");
  EXPECT_EQ(Names(), ".dockerignore\nDockerfile\nsrc/\nsrc/caf\xe9\n");
}

TEST_F(BuildContextTest, ADockerfilesOwnIgnoreFileComesFirst) {
  Put("ci/File");
  Put("ci/File.dockerignore", "a\nci");
  Put(".dockerignore", "b");
  Put("a");
  Put("b");
  EXPECT_EQ(Names(folder_ / "ci/File"), ".dockerignore\nb\nci/\nci/File\nci/File.dockerignore\n");
}

TEST_F(BuildContextTest, FollowsNoLinkAndOpensNoPipe) {
  Put("Dockerfile");
  Must(WriteFile(outside_ / "private", "not for the builder"));
  ASSERT_EQ(symlink(outside_.path().c_str(), (folder_ / "link").c_str()), 0);
  ASSERT_EQ(mkfifo((folder_ / "pipe").c_str(), 0600), 0);
  EXPECT_EQ(Names(), "Dockerfile\nlink\n");
}

TEST_F(BuildContextTest, TheSameFilesGiveTheSameBytes) {
  Put("Dockerfile", "FROM a");
  Put(".dockerignore", "*.log");
  const std::string first = Archive();
  Put("new.log");
  EXPECT_EQ(Archive(), first);
  Put("Dockerfile", "FROM b");
  EXPECT_NE(Archive(), first);
}

TEST_F(BuildContextTest, ADockerfileOutsideIsOnlyItsText) {
  EXPECT_THAT(FindBuildContext(folder_.path(), ""), Fails(ErrorKind::kNotFound, "no Dockerfile"));
  Must(WriteFile(outside_ / "File", "FROM a"));
  const BuildContext context = Must(FindBuildContext(folder_.path(), outside_ / "File"));
  EXPECT_EQ(context.dockerfile, "");
  EXPECT_EQ(context.dockerfile_text, "FROM a");
  Must(WriteFile(outside_ / "File.dockerignore", ".env"));
  EXPECT_THAT(FindBuildContext(folder_.path(), outside_ / "File"), Fails(ErrorKind::kUnsupported));
}

}  // namespace
}  // namespace space::cli
