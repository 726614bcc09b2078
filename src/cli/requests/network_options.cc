#include "cli/requests/network_options.h"

#include <algorithm>

#include "base/files.h"
#include "cli/requests/field_lines.h"
#include "policy/edits.h"

namespace space::cli {
namespace {

using policy::Destination;

// Its messages never repeat the whole URL, which may hold a password.
Result<Destination> ParseUrl(std::string_view scheme, std::string_view rest) {
  const size_t end = std::min(rest.find_first_of("/?#"), rest.size());
  std::string_view host = rest.substr(0, end);
  host.remove_prefix(host.rfind('@') + 1);
  TRY_ASSIGN(Destination destination, Destination::Parse(host));
  const std::string site = destination.ToString();
  if (rest.size() > end && rest.substr(end) != "/") {
    return MakeError(ErrorKind::kInvalid, "a URL with a path is not a host. Write ", site,
                     " for the whole site; only a path_prefix in --policy can name a part of it");
  }
  const bool tls = scheme == "https" || scheme == "wss";
  if (destination.ports.empty() && !tls && scheme != "http" && scheme != "ws") {
    return MakeError(ErrorKind::kInvalid, Quote(scheme), " needs its port: write ", site, ":PORT");
  }
  // With no port, a name stands for the web's two, but an address for all.
  if (destination.ports.empty() && !destination.is_name())
    destination.ports.push_back(tls ? 443 : 80);
  return destination;
}

// Each item may be several, with commas between them. With `profiles`, one may be @PROFILE.
Result<> AddDestinations(std::string_view option, const std::vector<std::string>& items,
                         std::vector<Destination>& list, Words* profiles = nullptr) {
  for (const std::string& item : items) {
    for (const std::string_view text : Split(item, ',')) {
      if (Trim(text).starts_with('@')) {
        const std::string name(Trim(text).substr(1));
        if (profiles == nullptr)
          return MakeError(ErrorKind::kInvalid, option, ": a profile can only be allowed");
        if (std::ranges::count(*profiles, name) == 0) profiles->push_back(name);
        continue;
      }
      Result<Destination> destination = ParseDestination(text);
      if (!destination) return destination.error().In(option);
      if (std::ranges::count(list, *destination) == 0) list.push_back(std::move(*destination));
    }
  }
  return Ok();
}

Result<json::array> SecretHosts(std::string_view option, const std::vector<std::string>& items) {
  std::vector<Destination> hosts;
  TRY(AddDestinations(option, items, hosts));
  json::array names;
  for (const Destination& host : hosts) {
    if (auto named = Destination::ParseHost(host.ToString()); !named)
      return named.error().In(option);
    names.emplace_back(host.ToString());
  }
  return names;
}

Result<policy::Document> ParsePolicyFile(std::string_view text) {
  if (IsUtf16(text)) return MakeError(ErrorKind::kInvalid, "it is in UTF-16; save it as UTF-8");
  text = WithoutByteOrderMark(text);
  const Result<json::object> object = ParseJsonObject(text);
  if (!object) {
    return MakeError(object.error().kind, object.error().message,
                     ". A policy is one {...}, with straight double quotes, no comments, "
                     "and no comma before } or ]");
  }
  TRY_ASSIGN(const FieldLines lines, FindFields(text));
  const ObjectReader fields(*object);
  policy::Document document = policy::ReadDocument(fields);
  const Result<> read = fields.Finish();
  if (read) return document;
  // The error's only detail names the field.
  return read.error().In(StrCat("line ", LineOf(lines, read.error().details.at(0).value)));
}

Result<> AddNetworks(const NetworkArguments& network, policy::Document& document) {
  for (const std::string& name : network.networks) {
    if (ToLower(name) == "public") {
      document.default_allow = true;
    } else if (ToLower(name) == "ask") {
      document.ask = document.ask.value_or(policy::kDefaultAskTimeout);
    } else if (ToLower(name) != "none") {
      document.profiles.push_back(name);
    } else if (network.networks.size() > 1 || !network.allow.empty() || !network.policy.empty()) {
      return MakeError(ErrorKind::kInvalid,
                       "--net none cannot be given with --allow, --policy or another --net");
    }
  }
  if (document.ask && document.default_allow) {
    return MakeError(ErrorKind::kInvalid,
                     "a policy cannot both ask and allow every public host; choose one");
  }
  return Ok();
}

Result<json::object> ParseSource(std::string_view text) {
  const size_t colon = text.find(':');
  const size_t hash = std::min(text.find('#', colon), text.size());
  if (colon == 0 || colon == std::string_view::npos || hash == colon + 1 || text.ends_with('#')) {
    return MakeError(ErrorKind::kInvalid, "--source ", Quote(text),
                     " is not NAME:PATH or NAME:PATH#FIELD, such as vault:ci/github#token");
  }
  json::object source = {{"name", text.substr(0, colon)},
                         {"path", text.substr(colon + 1, hash - colon - 1)}};
  if (hash < text.size()) source["field"] = text.substr(hash + 1);
  return source;
}

}  // namespace

Result<Destination> ParseDestination(std::string_view text) {
  text = Trim(text);
  if (text == "*") {
    return MakeError(ErrorKind::kInvalid, "* is not a host; --net public allows every public one");
  }
  const size_t mark = text.find("://");
  if (mark == std::string_view::npos) return Destination::Parse(text);
  return ParseUrl(ToLower(text.substr(0, mark)), text.substr(mark + 3));
}

void DeclareNetwork(Syntax& syntax, NetworkArguments* network) {
  syntax.Option("--allow", "HOST[:PORT]", &network->allow,
                "Let it reach a name, *.name, address, range or @profile, such as @python");
  syntax.Option("--deny", "HOST[:PORT]", &network->deny, "Block one, whatever else allows it");
  syntax.Option("--net", "NETWORK", &network->networks,
                "none (the default), public, ask (you decide as it runs), or a profile");
  syntax.Option("--policy", "FILE.json", &network->policy,
                "A network policy, as `space net suggest` prints");
}

Result<> NetworkArguments::ReadPolicyFile() {
  if (policy.empty()) return Ok();
  TRY_ASSIGN(const Fd file, Open(policy, O_RDONLY));
  Result<std::string> text = ReadAll(file.get(), 2 * kMiB);
  if (!text) return text.error().In(Quote(policy));
  policy_text = std::move(*text);
  return Ok();
}

bool HasPolicy(const NetworkArguments& network) {
  return !network.allow.empty() || !network.deny.empty() || !network.networks.empty() ||
         !network.policy.empty();
}

Result<json::object> PolicyBody(const NetworkArguments& network) {
  Result<policy::Document> document = policy::Document();
  if (!network.policy.empty()) {
    document = ParsePolicyFile(network.policy_text);
    if (!document) return document.error().In(Quote(network.policy));
  } else if (!network.deny.empty() && network.allow.empty() && network.networks.empty()) {
    return MakeError(ErrorKind::kInvalid,
                     "--deny alone would leave no network at all; add --net public or --allow");
  }
  TRY(AddNetworks(network, *document));
  TRY(AddDestinations("--allow", network.allow, document->egress.allow, &document->profiles));
  TRY(AddDestinations("--deny", network.deny, document->egress.deny));
  return policy::DocumentToJson(*document);
}

Result<json::object> EditBody(bool allow, const Words& items) {
  policy::Edit edit{.allow = allow};
  TRY(AddDestinations(allow ? "allow" : "deny", items, edit.destinations,
                      allow ? &edit.profiles : nullptr));
  return policy::EditToJson(edit);
}

Result<json::object> SecretUse(std::string_view text) {
  const size_t at = text.find('@');
  const std::string_view names = text.substr(0, at);
  const size_t equals = names.find('=');
  const std::string_view name = names.substr(equals + 1);
  // Not quoted: it may be a value, typed as for --env.
  if (equals == 0 || !policy::CheckSecretName(name)) {
    return MakeError(
        ErrorKind::kInvalid,
        "--secret takes [ENV=]NAME[@HOST[,HOST]], where NAME is from `space secret ls`");
  }
  json::object use = {{"name", name}};
  if (equals != std::string_view::npos) use["env"] = names.substr(0, equals);
  if (at != std::string_view::npos) {
    TRY_ASSIGN(use["hosts"], SecretHosts("--secret", {std::string(text.substr(at + 1))}));
  }
  return use;
}

Result<json::object> SecretBody(const SecretArguments& secret) {
  if (!secret.strays.empty() || secret.name.find('=') != std::string::npos) {
    // Any other word may be the value.
    const std::string first = secret.strays.empty() ? "" : secret.strays.front();
    const std::string option = first.substr(0, first.find('='));
    const bool named = option.starts_with("--") && IsMadeOf(option, "-abcdefghijklmnopqrstuvwxyz");
    return MakeError(ErrorKind::kInvalid,
                     named ? StrCat("there is no option ", option, ", and ") : "",
                     "the value comes only from stdin, as in: "
                     "space secret set NAME --host a.example.com --host b.example.com < file");
  }
  TRY(policy::CheckSecretName(secret.name));
  json::object body;
  if (!secret.hosts.empty()) {
    TRY_ASSIGN(body["hosts"], SecretHosts("--host", secret.hosts));
  }
  const policy::Scope typed{{}, secret.headers, secret.query, secret.paths, secret.fields};
  for (const policy::PlaceList& list : policy::kPlaceLists) {
    Words names = typed.*list.names;
    if (names.empty()) continue;
    if (list.place != policy::Place::kHeader) std::erase(names, "");
    for (const std::string& name : names) TRY(policy::CheckPlace(list.place, name));
    body[list.key] = json::array(names.begin(), names.end());
  }
  if (secret.placeholder_prefix) body["placeholder_prefix"] = *secret.placeholder_prefix;
  if (!secret.source.empty()) {
    TRY_ASSIGN(body["source"], ParseSource(secret.source));
  }
  return body;
}

Result<std::string> SecretValue(std::string_view input) {
  input = Trim(WithoutByteOrderMark(input));
  if (input.empty()) {
    return MakeError(
        ErrorKind::kInvalid,
        "no value came on stdin. Only narrowing a secret needs none, with --keep-value");
  }
  if (ValidUtf8(input) != input)
    return MakeError(ErrorKind::kInvalid, "the value is not valid UTF-8");
  const auto has = [&](const char* text) { return input.find(text) != std::string_view::npos; };
  if (input.starts_with("-----BEGIN ") ||
      (input.starts_with('{') &&
       (has("AccessKeyId") || has("access_key_id") || has("private_key") || has("token_url"))))
    return MakeError(ErrorKind::kInvalid, "this is a key file, not a value; name its --kind");
  // Base64 has no underscore, and has '=' only at its end.
  const std::string_view left = input.substr(0, input.find('='));
  if (input.starts_with("export ") ||
      (IsMadeOf(left, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_") && left.find('_') != std::string_view::npos &&
       input.size() > left.size() + 2))
    return MakeError(ErrorKind::kInvalid, "this sets a variable; give only what follows the '='");
  if ((input.front() == '"' || input.front() == '\'') && input.back() == input.front())
    return MakeError(ErrorKind::kInvalid,
                     "the value is in quotes, which would be sent with it; remove them");
  TRY(policy::CheckSecretValue(input));
  return std::string(input);
}

}  // namespace space::cli
