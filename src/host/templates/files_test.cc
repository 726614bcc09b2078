#include "host/templates/files.h"

#include <filesystem>

#include "base/files.h"
#include "host/templates/memories.h"
#include "support/loop.h"
#include "support/results.h"
#include "support/temp_dir.h"

namespace space::host {
namespace {

using testing::UnorderedElementsAre;

class TemplateFilesTest : public testing::Test {
 protected:
  TemplateFilesTest() {
    runtime::GuestImage image{.digest = "sha256:base",
                              .kernel = Must(MakeSealedFile("kernel", "kernel")),
                              .root = Must(MakeSealedFile("root", "root")),
                              .initramfs = Must(MakeSealedFile("initramfs", "agent"))};
    base_ = std::make_shared<const runtime::TemplateSpec>(runtime::TemplateSpec{
        .image = std::make_shared<const runtime::GuestImage>(std::move(image))});
    Must(files_.KeepImage(*base_->image));
  }

  std::string Keep(char filling, std::string_view owner = "org") {
    const Fd file = Must(files_.NewRootFile());
    Must(WriteAll(file.get(), std::string(kMiB + 4096, filling)));
    std::string root = Must(TemplateFiles::NameRoot(file, owner));
    Must(files_.KeepImageFile(file, TemplateFiles::FileOfRoot(root)));
    return root;
  }

  // Each snapshot that it saves was used later than the one before.
  std::string Save(const std::string& root, const std::string& shape = "") {
    const runtime::TemplateSpec spec{
        .image = Must(files_.Combine(root, *base_->image)),
        .built = std::make_shared<const BuiltImage>(BuiltImage{.config = {.workdir = "app"}})};
    vmm::Capture capture;
    capture.disk.file = Must(MakeSealedFile("disk", "disk"));
    capture.memory = Must(DataPages(Must(MakeSealedFile("memory", std::string(kMiB, 'm'))), kMiB));
    std::string id = Must(files_.Save(root + shape, spec, kSmallestShape, capture));
    std::filesystem::last_write_time(state_ / ("snapshots/" + id), last_use_ += 1s);
    return id;
  }

  std::vector<std::string> Images() { return Must(ListDirectory(state_ / "images")); }

  TempDir state_;
  TemplateFiles files_{state_.path()};
  runtime::TemplateSpecPtr base_;
  std::filesystem::file_time_type last_use_ = std::chrono::file_clock::now() - 1h;
};

TEST_F(TemplateFilesTest, ARootIsNamedAfterItsContentAndItsOwner) {
  EXPECT_EQ(Keep('a'), Keep('a'));
  EXPECT_NE(Keep('a'), Keep('b'));
  EXPECT_NE(Keep('a'), Keep('a', "another"));
  EXPECT_THAT(TemplateFiles::NameRoot(Must(files_.NewRootFile()), "org"), Fails(ErrorKind::kGuest));
}

TEST_F(TemplateFilesTest, ARootStaysForATagOrASandboxAndNoLonger) {
  const std::string root = Keep('a');
  const std::string id = Save(root);
  Must(files_.Trim({}, 1, {base_}, {root}));
  const wire::Configure config = Must(files_.LoadConfig(id)).value_or(wire::Configure());
  EXPECT_EQ(config.user + config.workdir, "root/app");

  Must(files_.Trim({id}, 1, {base_}, {}));
  EXPECT_THAT(files_.OpenImage(id), IsOk());

  Must(files_.Trim({}, 1, {base_}, {}));
  EXPECT_FALSE(files_.Has(id));
  EXPECT_THAT(Images(), UnorderedElementsAre("base.root.erofs", "base.vmlinux"));
}

TEST_F(TemplateFilesTest, ASandboxKeepsOnlyTheKernelOfAnOldBase) {
  const std::string root = Keep('a');
  const std::string id = Save(root);
  const auto newer = std::make_shared<const runtime::TemplateSpec>(
      runtime::TemplateSpec{.image = std::make_shared<const runtime::GuestImage>(
                                runtime::GuestImage{.digest = "sha256:new"})});
  Must(files_.Trim({id}, 1, {newer}, {root}));
  EXPECT_THAT(Images(), UnorderedElementsAre(root + ".root.erofs", "base.vmlinux"));
}

TEST_F(TemplateFilesTest, ImagesTakeTurnsAtTheSpareDiskSpace) {
  const std::string quiet = Keep('a');
  const std::string busy = Keep('b');
  const std::array<std::string, 2> old = {Save(quiet, "0"), Save(quiet, "1")};
  std::array<std::string, 10> many;
  for (size_t shape = 0; shape < many.size(); ++shape) many[shape] = Save(busy, StrCat(shape));
  const uint64_t each = files_.DiskBytes(old[0]);
  const auto stored = [&] { return Must(ListDirectory(state_ / "snapshots")); };

  Must(files_.Trim({}, 10 * each, {base_}, {quiet, busy}));
  EXPECT_EQ(stored().size(), 12);
  Must(files_.Trim({many[0]}, 3 * each, {base_}, {quiet, busy}));
  EXPECT_THAT(stored(), UnorderedElementsAre(old[0], old[1], many[0], many[7], many[8], many[9]));
  Must(files_.Trim({}, 0, {base_}, {quiet, busy}));
  EXPECT_THAT(stored(), UnorderedElementsAre(old[1], many[9]));
}

class TemplateMemoriesTest : public TemplateFilesTest {
 protected:
  Loop loop_;
  ThreadPool threads_{2};
  const std::string root_ = Keep('a');
  const std::array<std::string, 3> ids_ = {Save(root_, "0"), Save(root_, "1"), Save(root_, "2")};
};

TEST_F(TemplateMemoriesTest, TheLastUsedStayWithinEachPartOfTheBudget) {
  const uint64_t two_on_disk = 2 * files_.DiskBytes(ids_[0]);
  for (const TemplateBudget budget : {TemplateBudget{2 * kMiB, kGiB}, {kGiB, two_on_disk}}) {
    TemplateMemories memories(&files_, &threads_, budget);
    for (const int index : {0, 1, 0, 2}) loop_.Do(memories.Get(ids_[index]));
    EXPECT_THAT(memories.KeptIds(), UnorderedElementsAre(ids_[0], ids_[2]));
    EXPECT_THAT(memories.InUse(), testing::IsEmpty());
    EXPECT_EQ(memories.SpareDiskBytes(), budget.disk_bytes - two_on_disk);
  }
}

TEST_F(TemplateMemoriesTest, AllClonesShareOneFileWhateverTheBudget) {
  TemplateMemories memories(&files_, &threads_, {});
  const auto first = loop_.Start(memories.Get(ids_[0]));
  const TemplateMemories::MemoryPtr of_a_clone = loop_.Do(memories.Get(ids_[0]));
  EXPECT_EQ(Must(loop_.Await(first)), of_a_clone);

  loop_.Do(memories.Get(ids_[1]));
  EXPECT_THAT(memories.KeptIds(), UnorderedElementsAre(ids_[1]));
  EXPECT_THAT(memories.InUse(), UnorderedElementsAre(ids_[0]));
  EXPECT_EQ(loop_.Do(memories.Get(ids_[0])), of_a_clone);
}

TEST_F(TemplateMemoriesTest, EachLoadChecksForDamage) {
  TemplateMemories memories(&files_, &threads_, {});
  for (const int index : {0, 1}) loop_.Do(memories.Get(ids_[index]));
  const Fd stored = Must(Open(state_ / StrCat("snapshots/", ids_[0], "/memory"), O_WRONLY));
  Must(WriteAllAt(stored.get(), "damage", 100));
  EXPECT_THAT(loop_.Await(memories.Get(ids_[0])), Fails(ErrorKind::kConflict));
  EXPECT_THAT(memories.KeptIds(), UnorderedElementsAre(ids_[1]));
}

}  // namespace
}  // namespace space::host
