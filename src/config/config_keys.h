#pragma once

#include <toml++/toml.h>

#include <functional>
#include <map>

#include "cluster/settings.h"
#include "keys/data_keys.h"

namespace space::config {

using Setter = std::function<Result<>(const toml::node&)>;

template <typename T>
Setter Number(T* out, int64_t min, int64_t max) {
  return [=](const toml::node& node) -> Result<> {
    const auto value = node.value_exact<int64_t>();
    if (!value || *value < min || *value > max) {
      return MakeError(ErrorKind::kInvalid, "must be a whole number from ", min, " to ", max);
    }
    *out = static_cast<T>(*value);
    return Ok();
  };
}

inline Setter Flag(bool* out) {
  return [=](const toml::node& node) -> Result<> {
    const auto value = node.value_exact<bool>();
    if (!value) return MakeError(ErrorKind::kInvalid, "must be true or false, without quotes");
    *out = *value;
    return Ok();
  };
}

template <typename T, typename Parse>
Setter Text(T* out, Parse parse) {
  return [=](const toml::node& node) -> Result<> {
    const auto value = node.value_exact<std::string>();
    if (!value) return MakeError(ErrorKind::kInvalid, "must be a string in quotes");
    TRY_ASSIGN(*out, parse(*value));
    return Ok();
  };
}

inline Setter Path(std::string* out) {
  return Text(out, [](const std::string& path) { return Result<std::string>(path); });
}

template <typename T, typename Parse>
Setter TextList(std::vector<T>* out, Parse parse) {
  return [=](const toml::node& node) -> Result<> {
    if (!node.is_array())
      return MakeError(ErrorKind::kInvalid, R"(must be a list, as in ["a", "b"])");
    for (const toml::node& item : *node.as_array()) {
      const Result<> set = Text(&out->emplace_back(), parse)(item);
      const auto line = item.source().begin.line;
      if (!set)
        return line == node.source().begin.line ? set : set.error().In(StrCat("on line ", line));
    }
    return Ok();
  };
}

using Keys = std::map<std::string, Setter>;

Result<std::string> RequireAbsolute(const std::string& path);
// Where in Vault an engine or a namespace is.
Result<std::string> ParseMount(const std::string& mount);
// The names of the tables under `path`.
std::vector<std::string> NamesUnder(const toml::table& document, std::string_view path);
// Declares an example entry under `path`, so that the table may be empty and the list of settings
// shows how to fill it.
void AllowEmpty(const toml::table& document, std::string_view path, Keys* keys);

struct EgressConfig;
// Some keys hold a name that the operator chose, so they are made for what `document` has.
Keys EgressKeys(const toml::table& document, EgressConfig* config);
// Checks the rules that involve several keys.
Result<> CheckEgress(const EgressConfig& config);

Keys ClusterKeys(cluster::Settings* settings);

Keys KeySourceKeys(const toml::table& document, keys::KeySources* sources);
Result<> CheckKeySources(const keys::KeySources& sources);

}  // namespace space::config
