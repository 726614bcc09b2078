#include "policy/profiles.h"

#include "policy/forecast.h"
#include "support/results.h"

namespace space::policy {
namespace {

bool ProfileAllows(const std::string& name, const std::string& method, const std::string& host,
                   const std::string& path, const Profiles& operators = {}) {
  const Policy policy = Must(Compile({.profiles = {name}}, operators, false));
  return Forecast(policy, {Protocol::kHttps, host, 443, "", method, path}).allow;
}

TEST(BuiltInProfiles, AreValidPoliciesAndFitInOne) {
  EXPECT_LE(BuiltInProfiles().size(), kMaxProfiles);
  for (const auto& [name, profile] : BuiltInProfiles()) {
    const json::object view = DocumentToJson({.egress = profile.lists});
    const ObjectReader fields(view);
    EXPECT_EQ(ReadDocument(fields).egress.allow, profile.lists.allow);
    EXPECT_THAT(fields.Finish(), IsOk()) << name;
  }
}

TEST(BuiltInProfiles, OnlyForgesTakeUploads) {
  for (const auto& [name, profile] : BuiltInProfiles()) {
    if (name == "github" || name == "gitlab" || name == "bitbucket") continue;
    for (const Destination& to : profile.lists.allow) {
      const std::string host = to.kind == Destination::Kind::kName ? to.name : "a." + to.name;
      EXPECT_TRUE(ProfileAllows(name, to.methods.at(0), host, to.path_prefix + "/a")) << host;
      for (const char* method : {"POST", "PUT", "PATCH", "DELETE"})
        EXPECT_FALSE(ProfileAllows(name, method, host, "/a")) << method << ' ' << host;
    }
  }
  EXPECT_TRUE(ProfileAllows("npm", "GET", "registry.npmjs.org", "/@types%2fnode"));
  EXPECT_TRUE(ProfileAllows("github", "POST", "github.com", "/a/b.git/git-upload-pack"));
  EXPECT_FALSE(ProfileAllows("go", "GET", "storage.googleapis.com", "/another-bucket/a"));
}

TEST(BuiltInProfiles, GiveWayToTheOperators) {
  const Profiles operators = {{"python", {.allow = {{.name = "mirror.test"}}}}};
  EXPECT_TRUE(ProfileAllows("python", "GET", "pypi.org", "/"));
  EXPECT_FALSE(ProfileAllows("python", "GET", "pypi.org", "/", operators));
  EXPECT_TRUE(ProfileAllows("python", "GET", "mirror.test", "/", operators));
}

}  // namespace
}  // namespace space::policy
