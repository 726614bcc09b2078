#include "api/e2b/network.h"

#include <algorithm>

#include "api/errors/e2b.h"
#include "base/units.h"

namespace space::api::e2b {
namespace {

using policy::Destination;

constexpr std::string_view kEverywhere = "0.0.0.0/0";
constexpr std::string_view kAnyPlaceholder = "${e2b.";
constexpr std::string_view kSecretPlaceholder = "${e2b.secrets.";
constexpr std::string_view kPortPlaceholder = "${PORT}";

bool IsEverywhere(const Destination& to) {
  return !to.is_name() && to.range.is_everything() && to.ports.empty();
}

// E2B's "*".
Destination EveryWebSite() {
  Destination to = Destination::Parse(kEverywhere).value_or(Destination());
  to.ports = {80, 443};
  return to;
}

Result<Destination> ParseEntry(const std::string& text, bool allows) {
  if (allows && text == "*") return EveryWebSite();
  // To our policy that range holds IPv4 as well. This is the part of IPv6 that can be reached.
  TRY_ASSIGN(Destination to, Destination::Parse(text == "::/0" ? "2000::/3" : text));
  if (!to.ports.empty()) return MakeError(ErrorKind::kInvalid, Quote(text), " must have no port");
  if (to.is_name() && !allows)
    return MakeError(ErrorKind::kInvalid, Quote(text), " is not an address or a CIDR range");
  return to;
}

std::vector<Destination> ReadList(ObjectReader& fields, std::string_view key, bool allows) {
  std::vector<Destination> list;
  const std::vector<std::string> none;
  for (const std::string& text :
       fields.TextList(key, policy::kMaxDestinations, 256 * kKiB).value_or(none)) {
    if (Result<Destination> to = ParseEntry(text, allows)) {
      list.push_back(std::move(*to));
    } else {
      fields.Reject(key, to.error().message);
    }
  }
  return list;
}

void ReadHeaders(ObjectReader fields, policy::HostHeaders* rule) {
  for (const std::string& name : fields.Keys()) {
    const std::string text =
        fields.Text(fields.Need(name), policy::kMaxHeaderTextBytes).value_or("");
    const Result<> settable = policy::CheckSecretHeader(name);
    Result<std::vector<policy::HeaderPiece>> pieces = ParseHeaderValue(text);
    if (!settable) return fields.Reject(name, "is not a header that a rule can set");
    if (!pieces) return fields.Reject(name, pieces.error().message, pieces.error().kind);
    // As in a request, the last one stands.
    std::erase_if(rule->headers,
                  [&](const auto& each) { return EqualsIgnoringCase(each.header, name); });
    rule->headers.push_back({name, std::move(*pieces)});
    if (rule->headers.size() > policy::kMaxHeadersPerHost)
      return fields.Reject(name, StrCat("a host takes ", policy::kMaxHeadersPerHost, " headers"));
  }
}

// Exact names come first, and then the longest wildcards.
std::vector<policy::HostHeaders> ReadRules(ObjectReader& parent) {
  ObjectReader fields = parent.Object("rules");
  std::vector<policy::HostHeaders> rules;
  if (fields.Keys().size() > policy::kMaxHostHeaders) {
    parent.Reject("rules", StrCat("takes at most ", policy::kMaxHostHeaders, " hosts"));
    return rules;
  }
  for (const std::string& host : fields.Keys()) {
    const Result<Destination> to = Destination::ParseHost(host);
    if (!to) fields.Reject(host, to.error().message);
    if (to && std::ranges::count(rules, *to, &policy::HostHeaders::to) > 0)
      fields.Reject(host, "is given twice");
    policy::HostHeaders& rule = rules.emplace_back(policy::HostHeaders{to.value_or(Destination())});
    for (ObjectReader& each : fields.ObjectList(host, policy::kMaxHeadersPerHost))
      ReadHeaders(each.Object("transform").Object("headers"), &rule);
  }
  const auto rank = [](const Destination& to) {
    return std::tuple(to.kind, -std::ssize(to.name), to.ports.empty());
  };
  std::ranges::sort(rules, {}, [&](const auto& rule) { return rank(rule.to); });
  return rules;
}

json::array DescribeList(const std::vector<Destination>& list) {
  json::array items;
  for (const Destination& to : list) {
    if (to == EveryWebSite()) {
      items.emplace_back("*");
    } else if (to.is_name() || !to.ports.empty()) {
      items.emplace_back(to.ToString());
    } else {
      items.emplace_back(to.range.is_single() ? to.range.base.ToString() : to.range.ToString());
    }
  }
  return items;
}

json::object DescribeRules(const std::vector<policy::HostHeaders>& rules) {
  json::object view;
  for (const policy::HostHeaders& rule : rules) {
    json::object headers;
    for (const policy::HeaderValue& value : rule.headers) {
      std::string text;
      for (const policy::HeaderPiece& piece : value.pieces)
        text += piece.secret.empty() ? piece.text : piece.text + PlaceholderFor(piece.secret);
      headers[value.header] = text;
    }
    json::object each;
    each["transform"].emplace_object()["headers"] = std::move(headers);
    view[rule.to.ToString()].emplace_array().push_back(std::move(each));
  }
  return view;
}

}  // namespace

std::string PlaceholderFor(std::string_view secret) {
  return StrCat(kSecretPlaceholder, secret, '}');
}

Result<std::vector<policy::HeaderPiece>> ParseHeaderValue(std::string_view value) {
  TRY(policy::CheckHeaderText(value));
  value = Trim(value);
  std::vector<policy::HeaderPiece> pieces;
  for (size_t at = 0; (at = value.find(kAnyPlaceholder)) != std::string_view::npos;) {
    const std::string_view text = value.substr(0, at);
    value.remove_prefix(at);
    if (!value.starts_with(kSecretPlaceholder) || value.starts_with("${e2b.secrets.v2."))
      return Unsupported("any placeholder but ${e2b.secrets.NAME}");
    value.remove_prefix(kSecretPlaceholder.size());
    const size_t end = value.find('}');
    if (end == std::string_view::npos)
      return MakeError(ErrorKind::kInvalid, "a placeholder lacks its '}'");
    TRY(policy::CheckSecretName(value.substr(0, end)));
    pieces.push_back({std::string(text), std::string(value.substr(0, end))});
    value.remove_prefix(end + 1);
  }
  if (!value.empty() || pieces.empty()) pieces.push_back({std::string(value), ""});
  if (pieces.size() <= policy::kMaxHeaderPieces) return pieces;
  return MakeError(ErrorKind::kInvalid, "holds too many placeholders");
}

policy::Document ReadEgress(ObjectReader fields, bool internet) {
  policy::Document document{.allow_first = true, .resets = true};
  policy::Lists& lists = document.egress;
  lists = {ReadList(fields, "allowOut", true), ReadList(fields, "denyOut", false)};
  document.default_allow = internet && std::ranges::none_of(lists.deny, IsEverywhere);
  if (document.default_allow && std::ranges::any_of(lists.allow, &Destination::is_name)) {
    fields.Reject("allowOut", StrCat("has a domain, which restricts nothing unless denyOut has ",
                                     kEverywhere, " (ALL_TRAFFIC)"));
  }
  document.host_headers = ReadRules(fields);
  for (const char* key : {"egressProxy", "dnsServers"}) RejectIfUsed(fields, key);
  return document;
}

std::string ExpandHostMask(std::string mask, uint16_t port) {
  for (size_t at = 0; (at = mask.find(kPortPlaceholder, at)) != std::string::npos;)
    mask.replace(at, kPortPlaceholder.size(), StrCat(port));
  return mask;
}

Ingress ReadIngress(ObjectReader fields) {
  Ingress ingress{fields.Bool("allowPublicTraffic").value_or(true),
                  fields.Text("maskRequestHost", 256).value_or("")};
  if (ToLower(ExpandHostMask(ingress.host_mask, 1))
          .find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.:[]") != std::string::npos)
    fields.Reject("maskRequestHost", "must be a host, perhaps with a port or ${PORT}");
  RejectIfUsed(fields, "httpsPorts");
  if (fields.Bool("exposeLocalhostPorts") == false)
    fields.Reject("exposeLocalhostPorts", Unsupported("false").message, ErrorKind::kUnsupported);
  return ingress;
}

json::object DescribeNetwork(const policy::Document& document, const Ingress& ingress) {
  json::object view;
  view["allowPublicTraffic"] = ingress.is_public;
  if (!ingress.host_mask.empty()) view["maskRequestHost"] = ingress.host_mask;
  json::array denied = DescribeList(document.egress.deny);
  if (!document.default_allow && std::ranges::none_of(document.egress.deny, IsEverywhere))
    denied.emplace_back(kEverywhere);
  if (!document.egress.allow.empty()) view["allowOut"] = DescribeList(document.egress.allow);
  if (!denied.empty()) view["denyOut"] = std::move(denied);
  if (!document.host_headers.empty()) view["rules"] = DescribeRules(document.host_headers);
  return view;
}

}  // namespace space::api::e2b
