#include "guest/login_files.h"

#include <cstdio>

#include "base/files.h"
#include "guest/image_defaults.h"
#include "support/property.h"
#include "support/results.h"
#include "support/temp_dir.h"

namespace space::guest {
namespace {

TEST(LoginFiles, CarryTheSandboxsVariablesButNoneThatLoadCode) {
  const wire::Configure image{.env = {"OF_IMAGE=1", "SSL_CERT_FILE=/own"}};
  wire::Identify identity{.env = {"TOKEN=a=b", "HEX_CACERTS_PATH=/mine", "PATH=/x", "LD_PRELOAD=/x",
                                  "PYTHONPATH=/x", "A B=1", "A*=1", "1A=1", "SPACE_SANDBOX_ID=1"}};
  AddTrustVariables(&identity);
  Variables carried = ForLogins(identity, LayerEnvironment(image, identity));
  EXPECT_EQ(carried["REQUESTS_CA_BUNDLE"], "/etc/ssl/certs/ca-certificates.crt");
  std::erase_if(carried, [&](const auto& each) {
    return each.first != "SSL_CERT_FILE" && std::ranges::count(identity.yielding, each.first) > 0;
  });
  EXPECT_EQ(
      carried,
      (Variables{{"HEX_CACERTS_PATH", "/mine"}, {"SSL_CERT_FILE", "/own"}, {"TOKEN", "a=b"}}));
}

TEST(LoginFiles, PamGetsOnlyWhatItWouldReadRight) {
  EXPECT_EQ(AsPamEnvironment(
                {{"A", "x\nB=y"}, {"C", "#"}, {"D", "two words"}, {"E", std::string(2000, 'e')}}),
            "D=\"two words\"\n");
}

RC_GTEST_PROP(LoginFiles, AShellReadsAnyValueBackAndKeepsItsOwn, ()) {
  std::string value = AnyMixOf({"'", "\"", "\\", "\n", "$(echo)", "`", "}", " ", "#"});
  std::erase(value, '\0');
  const TempDir folder;
  const std::string script = JoinPath(folder.path(), "script");
  Must(WriteFile(script, StrCat("OWN=\n", AsProfile({{"CARRIED", value}, {"OWN", "lost"}}),
                                "printf %s \"$CARRIED$OWN\"")));
  const std::shared_ptr<FILE> shell(popen(("sh " + script).c_str(), "re"), pclose);
  RC_ASSERT(Must(ReadAll(fileno(shell.get()), kMiB)) == value);
}

}  // namespace
}  // namespace space::guest
