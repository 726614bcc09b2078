#include "base/files.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/temp_dir.h"

namespace space {
namespace {

TEST(Paths, SplitIntoParentAndName) {
  const std::array<const char*, 3> cases[] = {
      {"/a/b", "/a", "b"}, {"/a/b//", "/a", "b"}, {"/a", "/", "a"}, {"a/b", "a", "b"},
      {"a", ".", "a"},     {"a/", ".", "a"},      {"/", "/", ""}};
  for (const auto& [path, parent, name] : cases) {
    EXPECT_EQ(ParentPath(path), parent) << path;
    EXPECT_EQ(BaseName(path), name) << path;
  }
}

TEST(CopySparse, KeepsBytesAndHoles) {
  const TempDir directory;
  const Fd from = Must(MakeMemoryFile("from"));
  std::string expected(16 * kMiB, '\0');
  ASSERT_EQ(ftruncate(from.get(), std::ssize(expected)), 0);
  for (const auto& [offset, data] :
       {std::pair(kMiB + 1, std::string(300'000, 'a')), {9 * kMiB, "b"}}) {
    Must(WriteAllAt(from.get(), data, offset));
    expected.replace(offset, data.size(), data);
  }
  const Fd to = Must(Open(directory / "to", O_WRONLY | O_CREAT));
  Must(CopySparse(from.get(), to.get()));
  EXPECT_TRUE(Must(ReadFile(directory / "to", expected.size())) == expected);
  struct stat status{};
  ASSERT_EQ(fstat(to.get(), &status), 0);
  EXPECT_LT(status.st_blocks * 512, std::ssize(expected) / 2);
}

TEST(Seal, RefusesEveryChange) {
  const Fd file = Must(MakeMemoryFile("sealed"));
  Must(WriteAllAt(file.get(), "data", 0));
  Must(Seal(file.get()));
  EXPECT_THAT(WriteAllAt(file.get(), "x", 0), Fails(ErrorKind::kForbidden));
  EXPECT_EQ(ftruncate(file.get(), 0), -1);
  EXPECT_EQ(ftruncate(file.get(), 100), -1);
  EXPECT_EQ(fallocate(file.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 4), -1);
  EXPECT_EQ(mmap(nullptr, 4, PROT_WRITE, MAP_SHARED, file.get(), 0), MAP_FAILED);
  EXPECT_EQ(Must(ReadAll(file.get(), 100)), "data");
}

TEST(Files, AreReplacedWholeAndReadWithinALimit) {
  const TempDir directory;
  Must(WriteFile(directory / "f", "something longer"));
  Must(ReplaceFile(directory / "f", "new", 0600));
  EXPECT_THAT(Must(ListDirectory(directory.path())), testing::ElementsAre("f"));
  EXPECT_EQ(Must(ReadFile(directory / "f", 3)), "new");
  EXPECT_THAT(ReadFile(directory / "f", 2), Fails(ErrorKind::kTooLarge));
  EXPECT_THAT(ReadFile(directory / "g"), Fails(ErrorKind::kNotFound));
}

}  // namespace
}  // namespace space
