#include "cli/builds/registry_logins.h"

#include <algorithm>
#include <set>

#include "base/crypto.h"
#include "base/files.h"
#include "base/subprocess.h"
#include "image/build_spec.h"
#include "term/terminal.h"

namespace space::cli {
namespace {

constexpr size_t kShortestPassword = 8;  // The server's limit.

struct Login {
  std::string username;
  std::string password;
};

// A key is a host, a host and a namespace, or a URL whose path means nothing.
std::string ScopeOf(std::string_view key) {
  const size_t scheme = key.find("://");
  if (scheme == std::string_view::npos) return ToLower(key);
  return ToLower(Split(key.substr(scheme + 3), '/').front());
}

bool Names(std::string_view text, std::string_view scope) {
  constexpr std::string_view kInName = "abcdefghijklmnopqrstuvwxyz0123456789._-";
  const auto continues = [&](char c) { return kInName.find(c) != std::string_view::npos; };
  const bool has_path = scope.find('/') != std::string_view::npos;
  for (size_t at = text.find(scope); !scope.empty() && at != std::string_view::npos;
       at = text.find(scope, at + 1)) {
    const char before = at > 0 ? text[at - 1] : ' ';
    const char after = at + scope.size() < text.size() ? text[at + scope.size()] : ' ';
    if (!continues(before) && before != '/' && !continues(after) && (has_path || after != ':'))
      return true;
  }
  return false;
}

bool Counts(std::string_view key, const RegistryUse& use) {
  const std::string text = ToLower(use.text);
  const std::string scope = ScopeOf(key);
  if (Names(text, scope)) return true;
  // Docker files its default registry under an old URL, one label below the name in references.
  if (!key.ends_with("/v1/")) return false;
  return use.default_registry || Names(text, scope.substr(scope.find('.') + 1));
}

// No error repeats what a file or a helper said, which may be a password.
Result<Login> AskHelper(const std::string& helper, const std::string& key) {
  const std::string program = "docker-credential-" + helper;
  if (helper.find('/') != std::string::npos)
    return MakeError(ErrorKind::kInvalid, Quote(helper), " is not a credential helper's name");
  TRY(FindProgram(program));
  const Result<std::string> output = CaptureOutput(
      {"sh", "-c", R"(printf %s "$1" | timeout --foreground 120 "$0" get)", program, key},
      64 * kKiB);
  const Result<json::object> reply = ParseJsonObject(output.value_or(""));
  if (!reply) return MakeError(ErrorKind::kNotFound, Quote(program), " gave none");
  return Login{StringAt(*reply, "Username"), StringAt(*reply, "Secret")};
}

Result<Login> Decode(const json::object& entry) {
  if (!StringAt(entry, "identitytoken").empty()) return Login{"<token>", ""};
  if (StringAt(entry, "auth").empty())
    return Login{StringAt(entry, "username"), StringAt(entry, "password")};
  const std::string both = FromBase64(StringAt(entry, "auth")).value_or("");
  const size_t colon = both.find(':');
  if (colon == std::string::npos)
    return MakeError(ErrorKind::kInvalid, "its `auth` is not NAME:PASSWORD in base64");
  return Login{both.substr(0, colon), both.substr(colon + 1)};
}

Result<Login> UsableLogin(const json::object& file, const std::string& key, std::string_view host) {
  if (host.find('.') == std::string_view::npos ||
      host.find_first_not_of("0123456789.:") == std::string_view::npos)
    return MakeError(ErrorKind::kUnsupported, "logins go only to a name with a dot in it");
  std::string helper = StringAt(ObjectAt(file, "credHelpers"), key);
  if (helper.empty()) helper = StringAt(file, "credsStore");
  TRY_ASSIGN(Login login, helper.empty() ? Decode(ObjectAt(ObjectAt(file, "auths"), key))
                                         : AskHelper(helper, key));
  if (login.username == "<token>")
    return MakeError(ErrorKind::kUnsupported, "it is an identity token; log in with a password");
  if (login.password.size() < kShortestPassword) {
    return MakeError(ErrorKind::kUnsupported, "it needs a password of ", kShortestPassword,
                     " bytes or more");
  }
  return login;
}

// The narrowest first, since a registry gets only one.
std::vector<std::string> KeysThatCount(const json::object& file, const RegistryUse& use) {
  std::vector<std::string> keys;
  for (const char* table : {"credHelpers", "auths"}) {
    for (const auto& entry : ObjectAt(file, table)) {
      const std::string key = entry.key();
      if (Counts(key, use) && std::ranges::count(keys, key) == 0) keys.push_back(key);
    }
  }
  std::ranges::sort(keys, std::greater(),
                    [](const std::string& key) { return std::pair(ScopeOf(key).size(), key); });
  return keys;
}

}  // namespace

RegistryUse UseOfImage(const std::string& reference) {
  const size_t slash = reference.find('/');
  const bool has_registry = slash != std::string::npos && reference.find_first_of(".:") < slash;
  return {has_registry ? reference : "", !has_registry};
}

std::vector<std::string> LoginFiles() {
  const auto under = [](const char* variable, const char* in_home, const char* name) {
    if (const std::string set = term::GetEnv(variable); !set.empty()) return JoinPath(set, name);
    const std::string home = term::GetEnv("HOME");
    return in_home == nullptr || home.empty() ? "" : JoinPath(JoinPath(home, in_home), name);
  };
  std::vector<std::string> files = {term::GetEnv("REGISTRY_AUTH_FILE"),
                                    under("DOCKER_CONFIG", ".docker", "config.json"),
                                    under("XDG_RUNTIME_DIR", nullptr, "containers/auth.json"),
                                    under("XDG_CONFIG_HOME", ".config", "containers/auth.json")};
  std::erase(files, "");
  return files;
}

RegistryLogins FindRegistryLogins(const std::vector<std::string>& files, const RegistryUse& use) {
  RegistryLogins found;
  std::set<std::string> hosts;
  for (const std::string& path : files) {
    if (!Exists(path)) continue;
    const Result<std::string> text = ReadFile(path);
    const Result<json::object> file = ParseJsonObject(WithoutByteOrderMark(text.value_or("")));
    if (!file) {
      found.remarks.push_back(StrCat("not using the logins in ", Quote(path), ": ",
                                     text ? "it is not a JSON object" : text.error().message));
      continue;
    }
    for (const std::string& key : KeysThatCount(*file, use)) {
      const std::string scope = ScopeOf(key);
      const std::string host = scope.substr(0, scope.find('/'));
      if (hosts.contains(host)) continue;
      const Result<Login> login =
          hosts.size() < image::kMaxLogins
              ? UsableLogin(*file, key, host)
              : MakeError(ErrorKind::kTooLarge, "a build takes at most ", image::kMaxLogins);
      if (!login) {
        found.remarks.push_back(
            StrCat("not using the login for ", Quote(host), ": ", login.error().message));
        continue;
      }
      hosts.insert(host);
      found.credentials.push_back(json::object{
          {"registry", host}, {"username", login->username}, {"password", login->password}});
    }
  }
  return found;
}

}  // namespace space::cli
