#include "guest/image_defaults.h"

#include <algorithm>

#include "base/files.h"
#include "wire/trust_paths.h"

namespace space::guest {
namespace {

std::string_view NameOf(std::string_view entry) { return entry.substr(0, entry.find('=')); }

}  // namespace

std::string FromWorkdir(const wire::Configure& image, std::string_view path) {
  if (image.workdir.empty() || path.starts_with('/') || path == "~" || path.starts_with("~/"))
    return std::string(path);
  if (path.starts_with("./")) path.remove_prefix(2);
  return path.empty() || path == "." ? image.workdir : JoinPath(image.workdir, path);
}

void AddTrustVariables(wire::Identify* identity) {
  const auto add = [identity](std::string_view name, std::string_view value) {
    if (std::ranges::count(identity->env, name, NameOf) > 0) return;
    identity->env.push_back(StrCat(name, '=', value));
    identity->yielding.emplace_back(name);
  };
  for (const char* name : wire::kBundleVariables) add(name, wire::kBundle);
  add("DENO_TLS_CA_STORE", "mozilla,system");
  add("PLAYWRIGHT_FIREFOX_POLICIES_JSON", wire::kFirefoxPolicies);
}

std::vector<std::string> LayerEnvironment(const wire::Configure& image,
                                          const wire::Identify& identity) {
  std::vector<std::string> env = image.env;
  for (const std::string& entry : identity.env) {
    const std::string_view name = NameOf(entry);
    const auto same = std::ranges::find(env, name, NameOf);
    if (same == env.end()) {
      env.push_back(entry);
    } else if (std::ranges::count(identity.yielding, name) == 0) {
      *same = entry;
    }
  }
  return env;
}

}  // namespace space::guest
