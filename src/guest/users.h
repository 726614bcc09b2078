// Accounts, read from /etc/passwd and /etc/group: a static program cannot use NSS.
#pragma once

#include <sys/types.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace space::guest {

struct User {
  std::string name;
  uid_t uid = 0;
  gid_t gid = 0;
  std::vector<gid_t> groups;
  std::string home;
  std::string shell;
  bool privileged = false;  // File permissions do not apply to it.
};

// Empty means the default account.
Result<User> FindUser(std::string_view name);
// Takes USER or USER:GROUP, as in a Dockerfile. Each is a name, or a number that need not exist.
Result<User> ParseAccount(std::string_view text, std::string_view passwd, std::string_view group);
// Takes a name or a uid, which must be in `passwd`.
Result<User> ParseUser(std::string_view name, std::string_view passwd, std::string_view group);

// The names of uids, from the text of /etc/passwd, or of gids, from that of /etc/group.
class AccountNames {
 public:
  explicit AccountNames(std::string_view accounts);

  // The number itself, if it has no name.
  std::string operator()(uint32_t id) const;

 private:
  std::map<uint32_t, std::string> names_;
};

// Makes `path` absolute. One that is relative or starts with ~ starts in the user's home.
std::string ResolvePath(const User& user, std::string_view path);

// While it lives, this thread alone accesses files with the user's rights.
class ActAs {
 public:
  explicit ActAs(const User& user);
  ActAs(const ActAs&) = delete;
  ActAs& operator=(const ActAs&) = delete;
  ~ActAs();
};

}  // namespace space::guest
