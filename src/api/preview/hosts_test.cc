#include "api/preview/hosts.h"

#include "support/results.h"

namespace space::api::preview {
namespace {

const std::string kUuid = "01890000-0000-7000-8000-00000000000a";
const Hosts kHosts("preview.test", 7878);

std::string Matched(const std::string& host) {
  const std::optional<Address> address = kHosts.Match(host);
  return address ? StrCat(address->sandbox.uuid(), ' ', address->port) : "the API";
}

TEST(PreviewHosts, AUrlNamesThePortAndTheSandbox) {
  EXPECT_EQ(kHosts.Url({SandboxId::FromUuid(kUuid).value(), 80}),
            "http://80-" + kUuid + ".preview.test:7878/");
}

TEST(PreviewHosts, EverySpellingOfAPreviewsNameMatches) {
  for (const char* rest : {".preview.test", ".preview.test:7878", ".Preview.TEST.:1"}) {
    EXPECT_EQ(Matched("80-" + kUuid + rest), kUuid + " 80") << rest;
  }
}

TEST(PreviewHosts, ABadPortIsStillNotTheApi) {
  for (const char* port : {"0", "080", "65536"}) {
    EXPECT_EQ(Matched(StrCat(port, '-', kUuid, ".preview.test")), kUuid + " 0") << port;
  }
}

TEST(PreviewHosts, OtherNamesAreTheApis) {
  for (const std::string& host : std::vector<std::string>{
           "", "127.0.0.1:7878", "[::1]:7878", "preview.test", "api.preview.test",
           "80-x.preview.test", "80-" + kUuid, "-" + kUuid + ".preview.test",
           "80-" + kUuid + ".preview.test.other", "80-" + kUuid + ".xpreview.test"}) {
    EXPECT_EQ(Matched(host), "the API") << host;
  }
}

TEST(PreviewDomain, IsABareName) {
  EXPECT_EQ(Must(ParseDomain("My-Host.Example.")), "my-host.example");
  for (const char* text :
       {"", ".", "*.a.test", "a..test", "a.test:80", "http://a.test", "10.0.0.1"}) {
    EXPECT_THAT(ParseDomain(text), Fails(ErrorKind::kInvalid, "is not a domain")) << text;
  }
}

}  // namespace
}  // namespace space::api::preview
