// The keys under [keys].
#include "config/config_keys.h"
#include "policy/credentials.h"

namespace space::config {
namespace {

Result<std::string> ParseName(const std::string& name) {
  TRY(policy::CheckSecretName(name));
  return name;
}

std::string_view FaultOf(const keys::KeySource& source) {
  if (source.file.empty() && !source.vault) return "needs a file or a vault";
  if (source.token_file.empty() != !source.vault || source.name.empty() != !source.vault)
    return "needs a token_file and the name of a key if it has a vault, and only then";
  return "";
}

}  // namespace

Keys KeySourceKeys(const toml::table& document, keys::KeySources* sources) {
  Keys known;
  for (const std::string& org : NamesUnder(document, "keys")) {
    keys::KeySource& source = (*sources)[org];
    const std::string prefix = StrCat("keys.", org, '.');
    known.merge(Keys{{prefix + "file", Text(&source.file, RequireAbsolute)},
                     {prefix + "vault", Text(&source.vault, egress::VaultAddress::Parse)},
                     {prefix + "token_file", Text(&source.token_file, RequireAbsolute)},
                     {prefix + "namespace", Text(&source.vault_namespace, ParseMount)},
                     {prefix + "mount", Text(&source.mount, ParseMount)},
                     {prefix + "name", Text(&source.name, ParseName)}});
  }
  AllowEmpty(document, "keys", &known);
  return known;
}

Result<> CheckKeySources(const keys::KeySources& sources) {
  for (const auto& [org, source] : sources) {
    if (const std::string_view fault = FaultOf(source); !fault.empty())
      return MakeError(ErrorKind::kInvalid, "keys.", Printable(org), ' ', fault);
  }
  return Ok();
}

}  // namespace space::config
