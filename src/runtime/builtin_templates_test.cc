#include "runtime/builtin_templates.h"

#include "support/results.h"

namespace space::runtime {
namespace {

BuiltinTemplates Examples() {
  const auto image = std::make_shared<const GuestImage>();
  BuiltinTemplates templates;
  templates.Add({.name = "base", .image = image, .digest = "sha256:0123456789abcdef"});
  templates.Add({.name = "unbuilt"});
  templates.Add({.name = "large",
                 .image = image,
                 .digest = "sha256:fedcba9876543210",
                 .default_shape = {2, 2048, 8192}});
  return templates;
}

std::string NameOf(const Result<TemplateSpecPtr>& found) {
  return found ? (*found)->name : found.error().message;
}

TEST(BuiltinTemplates, AreKnownByNameTagOrDigest) {
  const BuiltinTemplates templates = Examples();
  for (const char* name : {"base", "seed", "base:latest", "base@sha256:0123456789ab",
                           "base@sha256:0123456789abcdef"}) {
    EXPECT_EQ(NameOf(templates.Find(name)), "base");
  }
  EXPECT_EQ(NameOf(templates.Find("large@sha256:fedcba987654")), "large");
  for (const char* name :
       {"", "Base", "basement", "base:", "base:v2", "base@", "base@sha256:0123456789a",
        "base@sha256:0123456789ac", "base@sha256:0123456789abcdef0", "large@sha256:0123456789ab"}) {
    EXPECT_THAT(templates.Find(name), Fails(ErrorKind::kNotFound, Quote(name)));
  }
}

TEST(BuiltinTemplates, OneThatIsNotBuiltSaysHowToBuildIt) {
  const BuiltinTemplates templates = Examples();
  EXPECT_THAT(templates.Find("unbuilt"), Fails(ErrorKind::kUnsupported, "`space setup unbuilt`"));
  std::vector<std::string> listed;
  for (const TemplateSpecPtr& spec : templates.List()) listed.push_back(spec->name);
  EXPECT_EQ(Join(listed, " "), "base large");
}

TEST(BuiltinTemplates, AHiddenOneTakesItsNameButIsNotListed) {
  BuiltinTemplates templates = Examples();
  templates.Add({.name = "secret", .image = std::make_shared<const GuestImage>(), .hidden = true});
  EXPECT_TRUE(templates.Has("secret"));
  EXPECT_EQ(templates.List().size() + 1, templates.List(true).size());
  EXPECT_THAT(NameOf(templates.Find("other")), testing::Not(testing::HasSubstr("secret")));
}

TEST(BuiltinTemplates, EachHasItsOwnDefaultShape) {
  EXPECT_EQ(Examples().DefaultShapeOf("large:latest"), (Shape{2, 2048, 8192}));
  EXPECT_EQ(Examples().DefaultShapeOf("base"), Shape());
}

TEST(CheckRuntime, SubstitutesOnlyIfTheOperatorAllows) {
  EXPECT_THAT(CheckRuntime("qemu", "qemu", false), IsOk());
  EXPECT_THAT(CheckRuntime("fc", "firecracker", false), IsOk());
  EXPECT_THAT(CheckRuntime("fc", "qemu", false), Fails(ErrorKind::kUnsupported, "not firecracker"));
  EXPECT_THAT(CheckRuntime("fc", "qemu", true), IsOk());
  EXPECT_THAT(CheckRuntime("docker", "qemu", true), Fails(ErrorKind::kSchema, "'docker'"));
}

}  // namespace
}  // namespace space::runtime
