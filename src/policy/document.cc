#include "policy/document.h"

#include <algorithm>

#include "base/units.h"
#include "policy/paths.h"
#include "policy/profiles.h"

namespace space::policy {
namespace {

using Kind = Destination::Kind;

constexpr size_t kMaxTextBytes = 2 * kKiB;

template <typename T>
T Take(ObjectReader& fields, std::string_view key, Result<T> parsed) {
  if (!parsed) fields.Reject(key, parsed.error().message);
  if constexpr (!std::is_void_v<T>) return parsed.value_or(T());
}

std::optional<bool> ReadChoice(ObjectReader& fields, std::string_view key, std::string_view yes,
                               std::string_view no) {
  const std::optional<std::string> text = fields.Text(key, kMaxTextBytes);
  if (text && text != yes && text != no)
    fields.Reject(key, StrCat("must be '", yes, "' or '", no, '\''));
  return text ? std::optional(text == yes) : std::nullopt;
}

// An empty list is ambiguous: its author could mean either none or all.
void RejectIfEmpty(ObjectReader& fields, std::string_view key, bool empty) {
  if (empty && fields.Has(key)) fields.Reject(key, "must not be empty; leave it out instead");
}

std::vector<uint16_t> ReadPorts(ObjectReader& fields) {
  std::vector<uint16_t> ports;
  if (const json::value* list = fields.Raw("ports")) {
    bool valid = list->is_array() && list->get_array().size() <= kMaxPorts;
    for (size_t i = 0; valid && i < list->get_array().size(); ++i) {
      const int64_t* port = list->get_array()[i].if_int64();
      valid = port != nullptr && *port >= 1 && *port <= UINT16_MAX;
      if (valid) ports.push_back(*port);
    }
    if (!valid) fields.Reject("ports", "must be a list of at most 64 numbers from 1 to 65535");
    RejectIfEmpty(fields, "ports", ports.empty());
  }
  return ports;
}

std::vector<std::string> ReadMethods(ObjectReader& fields, std::string_view key) {
  auto methods = fields.TextList(key, kMaxMethods, 256).value_or(std::vector<std::string>());
  RejectIfEmpty(fields, key, methods.empty());
  for (std::string& method : methods) {
    for (char& c : method) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    if (method.empty() || method.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-_") != method.npos)
      fields.Reject(key, StrCat(Quote(method), " is not an HTTP method"));
  }
  return methods;
}

std::string ReadPathPrefix(ObjectReader& fields) {
  const std::optional<std::string> prefix = fields.Text("path_prefix", kMaxTextBytes);
  if (prefix && !IsPathPrefix(*prefix)) {
    fields.Reject("path_prefix",
                  "must be a path such as /api/v1, with no query, wildcard, space or dot segment");
  }
  return prefix.value_or("");
}

Destination ReadPlace(ObjectReader& fields) {
  Destination to;
  int given = 0;
  for (const std::string_view key : {"domain", "wildcard_domain", "ip", "cidr"}) {
    const std::optional<std::string> text = fields.Text(key, kMaxTextBytes);
    if (!text) continue;
    ++given;
    if (key == "domain") {
      to.name = Take(fields, key, ParseName(*text));
    } else if (key == "wildcard_domain") {
      if (!text->starts_with("*.")) fields.Reject(key, "must start with '*.'");
      to.kind = Kind::kSubdomains;
      to.name = Take(fields, key, ParseName(text->substr(std::min<size_t>(2, text->size()))));
    } else {
      to.kind = Kind::kRange;
      to.range = Take(fields, key, Range::Parse(*text));
      if (key == "ip" && !to.range.is_single()) fields.Reject(key, "is a range; use cidr");
    }
  }
  if (given != 1)
    fields.Reject("domain",
                  "a destination has exactly one of domain, wildcard_domain, ip and cidr");
  to.ports = ReadPorts(fields);
  return to;
}

HeaderRule ReadHeaderRule(ObjectReader& fields) {
  HeaderRule rule{.id = fields.Text(fields.Need("rule_id"), 128).value_or("")};
  ObjectReader to = fields.Object(fields.Need("destination"));
  const std::string host = to.Text(to.Need("exact_host"), kMaxTextBytes).value_or("");
  rule.to.name = Take(to, "exact_host", ParseName(host));
  rule.to.ports = {static_cast<uint16_t>(to.Int("port", 1, UINT16_MAX).value_or(443))};
  rule.to.path_prefix = ReadPathPrefix(to);
  rule.to.methods = ReadMethods(fields, "supported_http_methods");
  for (ObjectReader& each : fields.ObjectList(fields.Need("credential_header_bindings"), 16)) {
    const HeaderBinding& binding = rule.bindings.emplace_back(
        HeaderBinding{each.Text(each.Need("header_name"), 256).value_or(""),
                      each.Text(each.Need("credential_reference_id"), 256).value_or(""),
                      each.Text("prefix", 256).value_or("")});
    Take(each, "header_name", CheckSecretHeader(binding.header));
    Take(each, "credential_reference_id", CheckSecretName(binding.secret));
    if (!std::ranges::all_of(binding.prefix, [](char c) { return c >= ' ' && c <= '~'; }) ||
        binding.prefix.starts_with(' ')) {
      each.Reject("prefix", "must be printable ASCII, and not start with a space");
    }
  }
  return rule;
}

HostHeaders ReadHostHeaders(ObjectReader& fields) {
  const std::string host = fields.Text(fields.Need("host"), kMaxTextBytes).value_or("");
  HostHeaders rule{Take(fields, "host", Destination::ParseHost(host))};
  for (ObjectReader& each : fields.ObjectList(fields.Need("headers"), kMaxHeadersPerHost)) {
    HeaderValue& value =
        rule.headers.emplace_back(HeaderValue{each.Text(each.Need("name"), 256).value_or("")});
    Take(each, "name", CheckSecretHeader(value.header));
    for (ObjectReader& part : each.ObjectList(each.Need("value"), kMaxHeaderPieces)) {
      const HeaderPiece& piece =
          value.pieces.emplace_back(HeaderPiece{part.Text("text", kMaxHeaderTextBytes).value_or(""),
                                                part.Text("secret", 256).value_or("")});
      Take(part, "text", CheckHeaderText(piece.text));
      if (part.Has("secret")) Take(part, "secret", CheckSecretName(piece.secret));
    }
    if (value.pieces.empty()) each.Reject("value", "must not be empty");
  }
  return rule;
}

json::object HostHeadersToJson(const HostHeaders& rule) {
  json::array headers;
  for (const HeaderValue& value : rule.headers) {
    json::array pieces;
    for (const HeaderPiece& piece : value.pieces) {
      json::object part = {{"text", piece.text}};
      if (!piece.secret.empty()) part["secret"] = piece.secret;
      pieces.push_back(std::move(part));
    }
    headers.push_back(json::object{{"name", value.header}, {"value", std::move(pieces)}});
  }
  return {{"host", rule.to.ToString()}, {"headers", std::move(headers)}};
}

template <typename T>
json::array ToArray(const std::vector<T>& items) {
  return json::array(items.begin(), items.end());
}

json::object HeaderRuleToJson(const HeaderRule& rule) {
  json::object to = {{"exact_host", rule.to.name}, {"port", rule.to.ports.front()}};
  if (!rule.to.path_prefix.empty()) to["path_prefix"] = rule.to.path_prefix;
  json::array bindings;
  for (const HeaderBinding& each : rule.bindings) {
    json::object binding = {{"header_name", each.header}, {"credential_reference_id", each.secret}};
    if (!each.prefix.empty()) binding["prefix"] = each.prefix;
    bindings.push_back(std::move(binding));
  }
  json::object view = {{"rule_id", rule.id},
                       {"destination", std::move(to)},
                       {"credential_header_bindings", std::move(bindings)}};
  if (!rule.to.methods.empty()) view["supported_http_methods"] = ToArray(rule.to.methods);
  return view;
}

void ReadDefaultAction(ObjectReader& egress, Document& document) {
  const std::string action = egress.Text("default_action", kMaxTextBytes).value_or("deny");
  if (action != "allow" && action != "deny" && action != "ask")
    egress.Reject("default_action", "must be 'allow', 'deny' or 'ask'");
  document.default_allow = action == "allow";
  const std::optional<Duration> timeout = egress.Span("ask_timeout");
  if (timeout && (*timeout < 1s || *timeout > 10min))
    egress.Reject("ask_timeout", "must be from 1s to 10m");
  if (action == "ask") document.ask = timeout.value_or(kDefaultAskTimeout);
}

}  // namespace

std::vector<Destination> ReadRules(ObjectReader& egress, std::string_view key) {
  std::vector<Destination> list;
  for (ObjectReader& fields : egress.ObjectList(key, kMaxDestinations)) {
    Destination& to = list.emplace_back(ReadPlace(fields));
    to.methods = ReadMethods(fields, "methods");
    to.path_prefix = ReadPathPrefix(fields);
  }
  return list;
}

json::array DestinationsToJson(const std::vector<Destination>& list) {
  json::array items;
  for (const Destination& to : list) {
    json::object& item = items.emplace_back(json::object()).get_object();
    if (to.is_name()) {
      item[to.kind == Kind::kName ? "domain" : "wildcard_domain"] =
          StrCat(to.kind == Kind::kName ? "" : "*.", to.name);
    } else if (to.range.is_single()) {
      item["ip"] = to.range.base.ToString();
    } else {
      item["cidr"] = to.range.ToString();
    }
    if (!to.ports.empty()) item["ports"] = ToArray(to.ports);
    if (!to.methods.empty()) item["methods"] = ToArray(to.methods);
    if (!to.path_prefix.empty()) item["path_prefix"] = to.path_prefix;
  }
  return items;
}

std::vector<std::string> ReadProfileNames(ObjectReader& fields) {
  return fields.TextList("profiles", kMaxProfiles, kMaxProfiles * 128)
      .value_or(std::vector<std::string>());
}

Document ReadDocument(ObjectReader fields) {
  Document document;
  if (fields.Text("version", kMaxTextBytes).value_or("v1") != "v1")
    fields.Reject("version", "must be 'v1'");
  document.profiles = ReadProfileNames(fields);
  ObjectReader egress = fields.Object("egress");
  if (document.profiles.empty() || fields.Has("egress")) egress.Need("default_action");
  ReadDefaultAction(egress, document);
  document.egress = {ReadRules(egress, "allow"), ReadRules(egress, "deny")};
  document.tls_interception = ReadChoice(fields, "tls_interception", "on", "off");
  for (ObjectReader& each : fields.ObjectList("tls_interception_exemptions", kMaxDestinations)) {
    Destination& to = document.exemptions.emplace_back(ReadPlace(each));
    if (each.Has("port") && each.Has("ports")) each.Reject("port", "cannot be given with ports");
    if (const auto port = each.Int("port", 1, UINT16_MAX)) to.ports.push_back(*port);
  }
  for (ObjectReader& each : fields.ObjectList("network_credential_rules", kMaxSecrets))
    document.header_rules.push_back(ReadHeaderRule(each));
  document.allow_first = ReadChoice(egress, "precedence", "allow", "deny").value_or(false);
  document.resets = ReadChoice(fields, "refusal", "reset", "explain").value_or(false);
  for (ObjectReader& each : fields.ObjectList("host_headers", kMaxHostHeaders))
    document.host_headers.push_back(ReadHostHeaders(each));
  return document;
}

json::object DocumentToJson(const Document& document) {
  json::array rules;
  for (const HeaderRule& rule : document.header_rules) rules.push_back(HeaderRuleToJson(rule));
  json::object view = {{"version", "v1"},
                       {"egress",
                        {{"default_action", document.default_allow ? "allow" : "deny"},
                         {"allow", DestinationsToJson(document.egress.allow)},
                         {"deny", DestinationsToJson(document.egress.deny)}}},
                       {"profiles", ToArray(document.profiles)},
                       {"tls_interception_exemptions", DestinationsToJson(document.exemptions)},
                       {"network_credential_rules", std::move(rules)}};
  if (document.tls_interception)
    view["tls_interception"] = *document.tls_interception ? "on" : "off";
  if (document.allow_first) view["egress"].get_object()["precedence"] = "allow";
  if (document.ask) {
    view["egress"].get_object()["default_action"] = "ask";
    view["egress"].get_object()["ask_timeout"] = FormatDuration(*document.ask);
  }
  if (document.resets) view["refusal"] = "reset";
  json::array host_headers;
  for (const HostHeaders& rule : document.host_headers)
    host_headers.push_back(HostHeadersToJson(rule));
  if (!host_headers.empty()) view["host_headers"] = std::move(host_headers);
  return view;
}

Scope ReadScope(ObjectReader& fields, std::vector<Place>* emptied) {
  Scope scope;
  const std::vector<std::string> none;
  for (const std::string& host : fields.TextList("hosts", 64, 32 * kKiB).value_or(none))
    scope.hosts.push_back(Take(fields, "hosts", Destination::ParseHost(host)));
  if (fields.Has("hosts") && scope.hosts.empty()) fields.Reject("hosts", "must name a host");
  for (const PlaceList& list : kPlaceLists) {
    std::vector<std::string>& names = scope.*list.names;
    names = fields.TextList(list.key, 16, kMaxTextBytes).value_or(none);
    for (const std::string& name : names) Take(fields, list.key, CheckPlace(list.place, name));
    if (emptied == nullptr || list.place == Place::kHeader) {
      RejectIfEmpty(fields, list.key, names.empty());
    } else if (names.empty() && fields.Has(list.key)) {
      emptied->push_back(list.place);
    }
  }
  return scope;
}

json::object ScopeToJson(const Scope& scope) {
  json::array hosts;
  for (const Destination& host : scope.hosts) hosts.emplace_back(host.ToString());
  json::object object = {{"hosts", std::move(hosts)}};
  for (const PlaceList& list : kPlaceLists) {
    if (list.place == Place::kHeader || !(scope.*list.names).empty())
      object[list.key] = ToArray(scope.*list.names);
  }
  return object;
}

Result<Policy> Compile(const Document& document, const Profiles& profiles, bool has_placeholders) {
  std::vector<std::pair<std::string, const Lists*>> sources = {{"egress", &document.egress}};
  for (const std::string& name : document.profiles) {
    const auto found = profiles.find(name);
    const auto built_in = BuiltInProfiles().find(name);
    if (found == profiles.end() && built_in == BuiltInProfiles().end()) {
      return MakeError(ErrorKind::kSchema, "the server's config has no egress profile ",
                       Quote(name), ", and none is built in; see `space net profiles`")
          .With("field", "network_policy.profiles");
    }
    sources.emplace_back("profiles." + name,
                         found != profiles.end() ? &found->second : &built_in->second.lists);
  }
  Policy policy{.default_allow = document.default_allow,
                .exemptions = document.exemptions,
                .resets = document.resets,
                .ask_ms = document.ask.value_or(0ms).count()};
  const auto add = [&policy](const std::string& source, const Lists& lists, bool allow) {
    size_t index = 0;
    for (const Destination& to : allow ? lists.allow : lists.deny)
      policy.rules.push_back(
          {StrCat(source, allow ? ".allow[" : ".deny[", index++, ']'), allow, to});
  };
  for (const bool allow : {false, true}) {
    for (const auto& [source, lists] : sources) {
      if (allow || !document.allow_first || lists != &document.egress) add(source, *lists, allow);
    }
  }
  // With allow_first, the document's denies come last, so they matter only if the default may
  // allow.
  if (document.allow_first && (document.default_allow || document.ask))
    add("egress", document.egress, false);
  for (const HostHeaders& rule : document.host_headers) policy.intercepted.push_back(rule.to);

  const bool needed = has_placeholders || !document.header_rules.empty() || policy.ReadsRequests();
  if (document.tls_interception == false) {
    if (!needed && policy.intercepted.empty()) return policy;
    return MakeError(ErrorKind::kSchema,
                     "tls_interception cannot be off with secrets, methods or a path_prefix, "
                     "which most built-in profiles have")
        .With("field", "network_policy.tls_interception");
  }
  const bool names = document.ask || std::ranges::any_of(policy.rules, [](const Rule& rule) {
                       return rule.to.is_name();
                     });
  policy.interception = needed || names || document.tls_interception ? Interception::kAlways
                        : document.resets                            ? Interception::kNever
                                                                     : Interception::kToExplain;
  return policy;
}

}  // namespace space::policy
