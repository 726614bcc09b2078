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
  bool privileged = false;  // No file's permissions hold it back.
};

// Empty means the default account.
Result<User> FindUser(std::string_view name);
// As Dockerfiles have it: a name or any uid, with ":" and a group's name or gid, or without.
Result<User> ParseAccount(std::string_view text, std::string_view passwd, std::string_view group);
// Only one that `passwd` has, by its name or uid.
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

// An absolute path: one that is relative or starts with ~ is taken from the user's home.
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
