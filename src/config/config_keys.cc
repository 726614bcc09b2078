#include "config/config_keys.h"

#include "policy/credentials.h"

namespace space::config {

// Paths must be absolute, because the server may be started from any directory.
Result<std::string> RequireAbsolute(const std::string& path) {
  if (path.starts_with('/')) return path;
  return MakeError(ErrorKind::kInvalid, Quote(path), " is not an absolute path");
}

Result<std::string> ParseMount(const std::string& mount) {
  for (const std::string_view segment : Split(mount, '/')) TRY(policy::CheckSecretName(segment));
  return mount;
}

std::vector<std::string> NamesUnder(const toml::table& document, std::string_view path) {
  std::vector<std::string> names;
  if (const toml::table* table = document.at_path(path).as_table()) {
    for (const auto& entry : *table) names.emplace_back(entry.first.str());
  }
  return names;
}

void AllowEmpty(const toml::table& document, std::string_view path, Keys* keys) {
  if (NamesUnder(document, path).empty())
    (*keys)[StrCat(path, ".NAME.*")] = [](const toml::node&) { return Ok(); };
}

}  // namespace space::config
