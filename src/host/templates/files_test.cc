#include "host/templates/files.h"

#include "base/files.h"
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

  std::string Save(const std::string& root) {
    const runtime::TemplateSpec spec{
        .image = Must(files_.Combine(root, *base_->image)),
        .built = std::make_shared<const BuiltImage>(BuiltImage{.config = {.workdir = "app"}})};
    vmm::Capture capture;
    capture.disk.file = Must(MakeSealedFile("disk", "disk"));
    return Must(files_.Save(root, spec, kSmallestShape, capture));
  }

  std::vector<std::string> Images() { return Must(ListDirectory(state_ / "images")); }

  TempDir state_;
  TemplateFiles files_{state_.path()};
  runtime::TemplateSpecPtr base_;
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

}  // namespace
}  // namespace space::host
