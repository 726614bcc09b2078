#include "guest/users.h"

#include "support/results.h"

namespace space::guest {
namespace {

constexpr std::string_view kPasswd =
    "root:x:0:0:root:/root:/bin/bash\n"
    "short:x:5\n"
    "broken:x:nine:9::/:/bin/sh\n"
    "username:x:1001:1001:user:/home/username:/bin/sh\n"
    "user:x:1000:100::/home/user:/bin/zsh";
constexpr std::string_view kGroup = "sudo:x:27:root,user\nvideo:x:44:username\nuser:x:50:\nbad\n";

TEST(ParseUser, FindsAnAccountByNameOrUid) {
  for (const char* name : {"user", "1000"}) {
    const User user = Must(ParseUser(name, kPasswd, kGroup));
    EXPECT_EQ(StrCat(user.name, ' ', user.uid, ' ', user.gid, ' ', user.home, ' ', user.shell),
              "user 1000 100 /home/user /bin/zsh");
    EXPECT_THAT(user.groups, testing::ElementsAre(100, 27));
  }
}

TEST(ParseUser, TakesNoNearMatchAndNoBrokenLine) {
  for (const char* name : {"use", "100", "x", "short", "broken", ""}) {
    EXPECT_THAT(ParseUser(name, kPasswd, kGroup), Fails(ErrorKind::kInvalid, Quote(name)));
  }
}

std::string Account(std::string_view text, std::string_view passwd = kPasswd) {
  const User user = Must(ParseAccount(text, passwd, kGroup));
  return StrCat(user.name, ' ', user.uid, ' ', user.gid, ' ', user.groups.size(), ' ', user.home);
}

TEST(ParseAccount, TakesWhatADockerfileCanSay) {
  EXPECT_EQ(Account("user"), "user 1000 100 2 /home/user");
  EXPECT_EQ(Account("1000:video"), "user 1000 44 1 /home/user");
  EXPECT_EQ(Account("user:7"), "user 1000 7 1 /home/user");
  EXPECT_EQ(Account("65532"), "65532 65532 0 1 /");
  EXPECT_EQ(Account("65532:65532", ""), "65532 65532 65532 1 /");
  EXPECT_EQ(Account("root:root", ""), "root 0 0 1 /");
}

TEST(ParseAccount, NeverFallsBackToRoot) {
  for (const char* text : {"nobody", "-1", "4294967295", ":0", "user:nogroup", "user:4294967295"})
    EXPECT_THAT(ParseAccount(text, kPasswd, kGroup), Fails(ErrorKind::kInvalid)) << text;
}

TEST(AccountNames, GivesTheFirstNameOrElseTheNumber) {
  const AccountNames users(StrCat(kPasswd, "\ntoor:x:0:0::/:/bin/sh"));
  EXPECT_EQ(StrCat(users(0), ' ', users(1000), ' ', users(9)), "root user 9");
  EXPECT_EQ(AccountNames(kGroup)(44), "video");
}

TEST(ResolvePath, StartsAtHome) {
  const std::pair<const char*, const char*> cases[] = {
      {"/etc", "/etc"},     {"", "/home/u"},      {"~", "/home/u"},
      {".", "/home/u"},     {"a", "/home/u/a"},   {"~/a", "/home/u/a"},
      {"./a", "/home/u/a"}, {".a", "/home/u/.a"}, {"~a", "/home/u/~a"}};
  for (const auto& [path, resolved] : cases) {
    EXPECT_EQ(ResolvePath({.home = "/home/u"}, path), resolved);
  }
  EXPECT_EQ(ResolvePath({.home = "/"}, "~/a"), "/a");
}

}  // namespace
}  // namespace space::guest
