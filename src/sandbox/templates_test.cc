#include "sandbox/templates.h"

#include "support/results.h"

namespace space::sandbox {
namespace {

TEST(CheckTemplate, KnowsTheBaseByNameTagOrDigest) {
  constexpr std::string_view kDigest = "sha256:0123456789abcdef";
  for (const char* name : {"base", "seed", "base:latest", "base@sha256:0123456789ab",
                           "base@sha256:0123456789abcdef"}) {
    EXPECT_THAT(CheckTemplate(name, kDigest), IsOk());
  }
  for (const char* name :
       {"", "Base", "basement", "base:", "base:v2", "base@", "base@sha256:0123456789a",
        "base@sha256:0123456789ac", "base@sha256:0123456789abcdef0", "other@sha256:0123456789ab"}) {
    EXPECT_THAT(CheckTemplate(name, kDigest), Fails(ErrorKind::kNotFound, Quote(name)));
  }
}

TEST(CheckRuntime, SubstitutesOnlyIfTheOperatorAllows) {
  EXPECT_THAT(CheckRuntime("qemu", "qemu", false), IsOk());
  EXPECT_THAT(CheckRuntime("fc", "firecracker", false), IsOk());
  EXPECT_THAT(CheckRuntime("fc", "qemu", false), Fails(ErrorKind::kUnsupported, "not firecracker"));
  EXPECT_THAT(CheckRuntime("fc", "qemu", true), IsOk());
  EXPECT_THAT(CheckRuntime("docker", "qemu", true), Fails(ErrorKind::kSchema, "'docker'"));
}

}  // namespace
}  // namespace space::sandbox
