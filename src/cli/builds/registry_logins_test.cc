#include "cli/builds/registry_logins.h"

#include "base/crypto.h"
#include "support/temp_dir.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

std::string Auth(std::string_view key, std::string_view both) {
  return StrCat('"', key, R"(": {"auth": ")", ToBase64(both), "\"}");
}

class RegistryLoginsTest : public testing::Test {
 protected:
  void AddFile(std::string_view text) {
    files_.push_back(folder_ / StrCat(files_.size()));
    Must(WriteFile(files_.back(), text));
  }
  void AddAuths(const std::vector<std::string>& entries) {
    AddFile(StrCat(R"({"auths": {)", Join(entries, ","), "}}"));
  }
  std::vector<std::string> Find(const RegistryUse& use) {
    const RegistryLogins logins = FindRegistryLogins(files_, use);
    remarks_ = logins.remarks;
    std::vector<std::string> found;
    for (const json::value& each : logins.credentials) {
      const json::object& login = each.get_object();
      found.push_back(StrCat(StringAt(login, "registry"), ' ', StringAt(login, "username"), ' ',
                             StringAt(login, "password")));
    }
    return found;
  }

  TempDir folder_;
  std::vector<std::string> files_ = {folder_ / "missing"};
  std::vector<std::string> remarks_;
};

TEST_F(RegistryLoginsTest, OnlyARegistryThatIsNamedGetsItsLogin) {
  AddAuths({Auth("a.test", "ann:pass:word"), Auth("https://a.test:5000/v2/", "bob:password")});
  EXPECT_THAT(Find(UseOfImage("a.test/app")), ElementsAre("a.test ann pass:word"));
  EXPECT_THAT(Find({"ARG HOST=A.test:5000\nFROM $HOST/app"}),
              ElementsAre("a.test:5000 bob password"));
  for (const char* other :
       {"aa.test/app", "a.test.evil/app", "a.test:50/app", "b.test/a.test", "a.test"})
    EXPECT_THAT(Find(UseOfImage(other)), IsEmpty()) << other;
  EXPECT_THAT(remarks_, IsEmpty());
}

TEST_F(RegistryLoginsTest, TheDefaultRegistryIsKnownByTheFormOfItsKey) {
  AddAuths({Auth("https://index.hub.test/v1/", "ann:password"), Auth("b.test", "bob:password")});
  for (const char* image : {"python:3.13", "team/app", "hub.test/team/app"})
    EXPECT_THAT(Find(UseOfImage(image)), ElementsAre("index.hub.test ann password")) << image;
  EXPECT_THAT(Find(UseOfImage("b.test/app")), ElementsAre("b.test bob password"));
}

TEST_F(RegistryLoginsTest, TheFirstFileAndTheNarrowestKeyWin) {
  AddAuths({Auth("a.test", "all:password"), Auth("a.test/team", "team:password")});
  AddAuths({Auth("a.test", "later:password")});
  EXPECT_THAT(Find(UseOfImage("a.test/team/app")), ElementsAre("a.test team password"));
  EXPECT_THAT(Find(UseOfImage("a.test/teams/app")), ElementsAre("a.test all password"));
}

TEST_F(RegistryLoginsTest, AHelperIsAskedAboutItsKey) {
  constexpr std::string_view kHelper = R"sh(#!/bin/sh
printf '{"Username": "%s", "Secret": "for %s"}' "$1" "$(cat)"
)sh";
  Must(WriteFile(folder_ / "docker-credential-echo", kHelper, 0755));
  const std::string path = term::GetEnv("PATH");
  setenv("PATH", StrCat(folder_.path(), ':', path).c_str(), 1);
  AddFile(
      R"({"credsStore": "absent", "auths": {"b.test": {}}, "credHelpers": {"a.test": "echo"}})");
  EXPECT_THAT(Find({"a.test b.test"}), ElementsAre("a.test get for a.test"));
  EXPECT_THAT(remarks_, ElementsAre(HasSubstr("'docker-credential-absent' is not on PATH")));
  setenv("PATH", path.c_str(), 1);
}

TEST_F(RegistryLoginsTest, WhatCannotBeUsedIsNamedButNotRepeated) {
  AddFile(R"({"auths": hunter2)");
  AddAuths({Auth("a.test", "hunter2"), Auth("b.test", "bob:hunter2"),
            R"("c.test": {"identitytoken": "hunter2"})"});
  EXPECT_THAT(Find({"a.test b.test c.test"}), IsEmpty());
  const auto says = [](const char* text) {
    return AllOf(HasSubstr(text), Not(HasSubstr("hunter2")));
  };
  EXPECT_THAT(remarks_, testing::UnorderedElementsAre(says("not a JSON"), says("base64"),
                                                      says("8 bytes"), says("identity token")));
}

}  // namespace
}  // namespace space::cli
