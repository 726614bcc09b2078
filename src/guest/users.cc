#include "guest/users.h"

#include <linux/capability.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/files.h"
#include "wire/messages.h"

namespace space::guest {
namespace {

constexpr std::string_view kDefaultUser = "user";

std::vector<gid_t> GroupsOf(const User& user, std::string_view group) {
  std::vector<gid_t> groups = {user.gid};
  for (const std::string_view line : Split(group, '\n')) {
    if (line.ends_with(':')) continue;
    const std::vector<std::string_view> fields = Split(line, ':');
    if (fields.size() != 4 || std::ranges::count(Split(fields[3], ','), user.name) == 0) continue;
    if (const auto gid = ParseInt<gid_t>(fields[2])) groups.push_back(*gid);
  }
  return groups;
}

// Refuses ids above INT32_MAX, because -1 tells the kernel to leave an id unchanged.
std::optional<uint32_t> ParseId(std::string_view text) {
  const std::optional<uint32_t> id = ParseInt<uint32_t>(text);
  return id && *id <= INT32_MAX ? id : std::nullopt;
}

Result<gid_t> FindGroup(std::string_view name, std::string_view group) {
  if (const auto gid = ParseId(name)) return *gid;
  for (const std::string_view line : Split(group, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ':');
    if (fields.size() < 3 || fields[0] != name) continue;
    if (const auto gid = ParseId(fields[2])) return *gid;
  }
  if (name == "root") return gid_t{0};
  return MakeError(ErrorKind::kInvalid, "the sandbox has no group ", Quote(name));
}

// setfsuid takes the capabilities for files out of this thread's effective set, and leaves them in
// its permitted set.
void RegainCapabilities() {
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  if (syscall(SYS_capget, &header, sets.data()) < 0) return;
  for (__user_cap_data_struct& set : sets) set.effective = set.permitted;
  syscall(SYS_capset, &header, sets.data());
}

}  // namespace

Result<User> ParseUser(std::string_view name, std::string_view passwd, std::string_view group) {
  for (const std::string_view line : Split(passwd, '\n')) {
    if (line.find(name) == std::string_view::npos) continue;
    const std::vector<std::string_view> fields = Split(line, ':');
    if (fields.size() != 7 || (fields[0] != name && fields[2] != name)) continue;
    const auto uid = ParseInt<uid_t>(fields[2]);
    const auto gid = ParseInt<gid_t>(fields[3]);
    if (!uid || !gid) continue;
    User user{.name = std::string(fields[0]),
              .uid = *uid,
              .gid = *gid,
              .home = std::string(fields[5]),
              .shell = std::string(fields[6])};
    user.groups = GroupsOf(user, group);
    return user;
  }
  return MakeError(ErrorKind::kInvalid, wire::kNoSuchUser, Quote(name));
}

Result<User> ParseAccount(std::string_view text, std::string_view passwd, std::string_view group) {
  const std::string_view name = text.substr(0, text.find(':'));
  Result<User> user = ParseUser(name, passwd, group);
  // Root must also work in a guest whose account files are broken, to repair them.
  if (const auto uid = ParseId(name == "root" ? "0" : name); !user && uid)
    user = User{.name = *uid == 0 ? "root" : std::string(name), .uid = *uid, .groups = {0}};
  if (!user) return user;
  if (user->home.empty()) user->home = "/";
  if (user->shell.empty()) user->shell = "/bin/sh";
  if (text.size() > name.size() + 1) {
    TRY_ASSIGN(user->gid, FindGroup(text.substr(name.size() + 1), group));
    user->groups = {user->gid};
  }
  return user;
}

Result<User> FindUser(std::string_view name) {
  return ParseAccount(name.empty() ? kDefaultUser : name, ReadFile("/etc/passwd").value_or(""),
                      ReadFile("/etc/group").value_or(""));
}

AccountNames::AccountNames(std::string_view accounts) {
  constexpr size_t kLongestName = 256;
  for (const std::string_view line : Split(accounts, '\n')) {
    const std::vector<std::string_view> fields = Split(line, ':');
    if (fields.size() < 3 || fields[0].size() > kLongestName) continue;
    if (const auto id = ParseInt<uint32_t>(fields[2])) names_.try_emplace(*id, fields[0]);
  }
}

std::string AccountNames::operator()(uint32_t id) const {
  const auto found = names_.find(id);
  return found != names_.end() ? found->second : StrCat(id);
}

std::string ResolvePath(const User& user, std::string_view path) {
  if (path.starts_with('/')) return std::string(path);
  if (path.empty() || path == "~" || path == ".") return user.home;
  if (path.starts_with("~/") || path.starts_with("./")) path.remove_prefix(2);
  return JoinPath(user.home, path);
}

// glibc's setgroups would change every thread.
ActAs::ActAs(const User& user) {
  syscall(SYS_setgroups, user.groups.size(), user.groups.data());
  setfsgid(user.gid);
  setfsuid(user.uid);
  if (user.privileged) RegainCapabilities();
}

ActAs::~ActAs() {
  setfsuid(0);
  setfsgid(0);
  syscall(SYS_setgroups, 0, nullptr);
}

}  // namespace space::guest
