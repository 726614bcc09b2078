// The keys under [egress] and [secret_sources].
#include <boost/url/parse.hpp>

#include "base/files.h"
#include "config/config.h"
#include "config/config_keys.h"
#include "tls/trust.h"

namespace space::config {
namespace {

using policy::Destination;

Result<policy::Endpoint> ParseResolver(std::string_view text) {
  const Result<Destination> parsed = Destination::Parse(text);
  if (parsed && !parsed->is_name() && parsed->range.is_single())
    return policy::Endpoint{parsed->range.base,
                            parsed->ports.empty() ? uint16_t{53} : parsed->ports[0]};
  return MakeError(ErrorKind::kInvalid, Quote(text),
                   " is not an address such as 9.9.9.9 or 10.0.0.2:5353");
}

// The error leaves the text out, as it may hold a password.
Result<dialer::Proxy> ParseProxy(std::string_view url) {
  const auto parsed = boost::urls::parse_uri(url);
  if (!parsed || parsed->scheme_id() != boost::urls::scheme::http ||
      parsed->encoded_host().empty() || parsed->encoded_path().size() > 1 ||
      (parsed->has_port() && ParseInt<uint16_t>(parsed->port()).value_or(0) == 0)) {
    return MakeError(
        ErrorKind::kInvalid,
        "must be like http://proxy.example.com:3128, with any user and password percent-encoded");
  }
  return dialer::Proxy{policy::CanonicalHost(parsed->host_address()),
                       parsed->has_port() ? parsed->port_number() : uint16_t{80},
                       parsed->userinfo()};
}

Result<std::string> ReadRoots(const std::string& path) {
  TRY_ASSIGN(const std::string pem, ReadFile(path));
  Result<std::string> roots = tls::IndexRoots(pem);
  if (!roots) return roots.error().In(Quote(path));
  return roots;
}

void AddSourceKeys(const std::string& prefix, egress::SecretSource* source, Keys* keys) {
  keys->merge(Keys{{prefix + "org", Path(&source->org)},
                   {prefix + "hosts", TextList(&source->hosts, Destination::ParseHost)},
                   {prefix + "refresh", Text(&source->refresh, ParseDuration)},
                   {prefix + "folder", Text(&source->folder, RequireAbsolute)},
                   {prefix + "vault", Text(&source->vault, egress::VaultAddress::Parse)},
                   {prefix + "namespace", Text(&source->vault_namespace, ParseMount)},
                   {prefix + "mount", Text(&source->mount, ParseMount)},
                   {prefix + "token_file", Text(&source->token_file, RequireAbsolute)}});
}

std::string_view FaultOf(const egress::SecretSource& source) {
  if (source.org.empty()) return R"(needs an org, such as "default")";
  if (source.hosts.empty()) return "needs hosts: where its secrets may ever go";
  if (source.folder.empty() == !source.vault) return "needs either a folder or a vault";
  if (source.token_file.empty() != !source.vault)
    return "needs a token_file if it has a vault, and only then";
  return "";
}

}  // namespace

Keys EgressKeys(const toml::table& document, EgressConfig* config) {
  dialer::Settings& dialer = config->dialer;
  Keys keys = {
      {"egress.reachable_private", TextList(&dialer.reachable_private, policy::Range::Parse)},
      {"egress.extra_private", TextList(&dialer.extra_private, policy::Range::Parse)},
      {"egress.resolvers", TextList(&dialer.resolvers, ParseResolver)},
      {"egress.extra_ca_file", Text(&config->extra_roots, ReadRoots)},
      {"egress.proxy", Text(&dialer.proxy, ParseProxy)},
      {"egress.proxy_resolves", Flag(&dialer.proxy_resolves)},
      {"egress.log_retention", Text(&config->log_retention, ParseDuration)},
  };
  for (const std::string& name : NamesUnder(document, "egress.profiles")) {
    policy::Lists& lists = config->profiles[name];
    keys[StrCat("egress.profiles.", name, ".allow")] = TextList(&lists.allow, Destination::Parse);
    keys[StrCat("egress.profiles.", name, ".deny")] = TextList(&lists.deny, Destination::Parse);
  }
  for (const std::string& name : NamesUnder(document, "secret_sources"))
    AddSourceKeys(StrCat("secret_sources.", name, '.'), &config->sources[name], &keys);
  for (const char* path : {"egress.profiles", "secret_sources"}) AllowEmpty(document, path, &keys);
  return keys;
}

Result<> CheckEgress(const EgressConfig& config) {
  if (config.dialer.proxy_resolves && !config.dialer.proxy)
    return MakeError(ErrorKind::kInvalid, "egress.proxy_resolves needs egress.proxy");
  for (const auto& [name, lists] : config.profiles) {
    if (const Result<> valid = policy::CheckSecretName(name); !valid)
      return valid.error().In("egress.profiles");
    if (name == "none" || name == "public")
      return MakeError(ErrorKind::kInvalid, "egress.profiles.", name,
                       ": --net gives that name its own meaning");
  }
  for (const auto& [name, source] : config.sources) {
    if (const std::string_view fault = FaultOf(source); !fault.empty())
      return MakeError(ErrorKind::kInvalid, "secret_sources.", Printable(name), ' ', fault);
  }
  return Ok();
}

}  // namespace space::config
