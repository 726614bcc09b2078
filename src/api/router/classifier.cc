#include "api/router/classifier.h"

#include <algorithm>

#include "api/access/signer.h"
#include "api/console/web_console.h"
#include "api/e2b/envd/envd.h"
#include "api/e2b/names.h"
#include "api/monitoring/probes.h"
#include "api/request/inputs.h"
#include "api/request/text.h"
#include "api/router/route_table.h"
#include "sandbox/ports.h"

namespace space::api {
namespace {

// In lower case, and without its port or a final dot.
std::string HostNameIn(std::string_view host) {
  host = host.substr(0, host.find(':'));
  if (host.ends_with('.')) host.remove_suffix(1);
  return ToLower(host);
}

// Each of these three fills in the guest that the request names, and says whether it named one.
bool ReadPreviewHost(const http::Head& request, const preview::Hosts& hosts, Match* match) {
  for (const auto& [header, value] : request.headers) {
    const auto address = EqualsIgnoringCase(header, "Host") ? hosts.Match(value) : std::nullopt;
    if (!address) continue;
    match->guest_id = address->sandbox.str();
    match->guest_port = address->port;
    return true;
  }
  return false;
}

bool ReadE2bHost(const http::Head& request, std::string_view domain, Match* match) {
  for (const auto& [header, value] : request.headers) {
    if (!EqualsIgnoringCase(header, "Host")) continue;
    const std::string name = HostNameIn(value);
    const size_t dash = name.find('-');
    const size_t dot = name.find('.');
    if (dot == std::string::npos || dash > dot || name.substr(dot + 1) != domain) continue;
    const std::string port = name.substr(0, dash);
    const std::string id = name.substr(dash + 1, dot - dash - 1);
    if (!IsMadeOf(port, "0123456789") || !IsMadeOf(id, "abcdefghijklmnopqrstuvwxyz0123456789"))
      continue;
    match->guest_id = id;
    match->guest_port = sandbox::ParsePort(port).value_or(0);
    return true;
  }
  return false;
}

bool ReadE2bHeaders(const http::Head& request, Match* match) {
  const auto header = [&](std::string_view name) {
    return http::FindHeader(request.headers, name).value_or("");
  };
  match->guest_id = header(e2b::kIdHeader);
  if (match->guest_id.empty()) match->guest_id = Signer::SandboxNamedBy(header(e2b::kAccessHeader));
  match->guest_port = e2b::envd::kPort;
  if (!match->guest_id.empty() && !header(e2b::kPortHeader).empty())
    match->guest_port = sandbox::ParsePort(header(e2b::kPortHeader)).value_or(0);
  return !match->guest_id.empty() || !header(e2b::kAccessHeader).empty();
}

bool StartsARouteOf(Dialect dialect, std::string_view segment) {
  return std::ranges::any_of(RoutesOf(dialect), [segment](const Route* route) {
    return route->pattern.substr(1, route->pattern.find('/', 1) - 1) == segment;
  });
}

// The first rule that applies decides.
Dialect DialectOf(const http::Head& request, const Domains& domains, Match* match) {
  // A guest's port comes first, whatever the path. So a guest's pages never share an origin with an
  // API or the console, and may have a / or a /metrics of their own.
  if (ReadPreviewHost(request, domains.previews, match)) return Dialect::kPreview;
  if (ReadE2bHost(request, domains.e2b, match))
    return match->guest_port == e2b::envd::kPort ? Dialect::kEnvd : Dialect::kPort;
  const bool has_envd_headers = ReadE2bHeaders(request, match);
  if (match->guest_port != e2b::envd::kPort) return Dialect::kPort;

  // An API's paths come before envd's headers, which some clients send with every request.
  const std::string first = match->segments.empty() ? "" : match->segments.front();
  if (request.target.starts_with("/v1/") || first == "api" || first == "openapi.json")
    return Dialect::kNative;
  if (StartsARouteOf(Dialect::kE2b, first)) return Dialect::kE2b;
  if (has_envd_headers || e2b::envd::Envd::Serves(match->segments)) return Dialect::kEnvd;

  // An E2B client that asks for a route which this server lacks must get E2B's kind of error.
  const bool from_e2b_client =
      !http::FindHeader(request.headers, e2b::kKeyHeader).value_or("").empty() ||
      HostNameIn(http::FindHeader(request.headers, "Host").value_or("")) == "api." + domains.e2b;
  if (from_e2b_client && first != "health") return Dialect::kE2b;

  if (IsProbe(request)) return Dialect::kProbe;
  if (IsConsoleFile(request)) return Dialect::kConsole;
  return PathOf(request) == "/mcp" ? Dialect::kMcp : Dialect::kNative;
}

}  // namespace

Match ClassifyRequest(const http::Head& request, const Domains& domains) {
  Match match;
  std::vector<std::string>& path = match.segments;
  if (Result<http::Target> target = http::Target::Parse(request.target)) {
    path = std::move(target->segments);
    match.query = std::move(target->query);
  } else {
    match.malformed = target.error();
  }
  match.dialect = DialectOf(request, domains, &match);
  if (match.dialect == Dialect::kNative && path.size() > 1 && path[0] == "api" && path[1] == "v1")
    path.erase(path.begin());
  if (match.dialect == Dialect::kMcp) path = {"mcp"};  // Even if its query is malformed.
  // This server lacks that route of E2B's, and "/sandboxes/{id*}" must not take it.
  if (match.dialect == Dialect::kE2b && Join(path, "/") == "sandboxes/metrics") return match;

  for (const Route* route : RoutesOf(match.dialect)) {
    if (!route->pattern.empty()) {
      auto parameters =
          route->method == request.method ? MatchPath(route->pattern, path) : std::nullopt;
      if (!parameters) continue;
      match.parameters = std::move(*parameters);
    }
    match.route = route;
    break;
  }
  return match;
}

Result<std::vector<std::string>> OfferedKeys(const http::Exchange& exchange, Dialect dialect) {
  std::string key = BearerToken(exchange);
  if (dialect != Dialect::kE2b) {
    if (!key.empty()) return std::vector{std::move(key)};
    return MakeError(ErrorKind::kUnauthorized,
                     "send an API key as 'Authorization: Bearer KEY'; `space env` prints one");
  }
  if (const auto own = exchange.Header(e2b::kKeyHeader).value_or(""); !own.empty()) key = own;
  if (!key.empty()) return e2b::NativeKeysFor(key);
  return MakeError(ErrorKind::kUnauthorized,
                   "send an API key as X-API-Key; `space env` prints one as E2B_API_KEY");
}

}  // namespace space::api
