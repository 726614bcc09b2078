#include "api/router/classifier.h"

#include <algorithm>

#include "api/access/signer.h"
#include "api/console/web_console.h"
#include "api/e2b/envd/envd.h"
#include "api/e2b/names.h"
#include "api/monitoring/probes.h"
#include "api/request/inputs.h"
#include "api/router/route_table.h"
#include "policy/destination.h"
#include "sandbox/access/ports.h"

namespace space::api {
namespace {

// These two fill in the guest that a request names. A preview's host comes before any of E2B's.
std::optional<Dialect> ReadGuestHost(const http::Head& request, const Domains& domains,
                                     Match* match) {
  std::optional<Dialect> found;
  for (const auto& [header, value] : request.headers) {
    if (!EqualsIgnoringCase(header, "Host")) continue;
    if (const std::optional<preview::Address> address = domains.previews.Match(value)) {
      match->guest_id = address->sandbox.str();
      match->guest_port = address->port;
      return Dialect::kPreview;
    }
    const auto parts = preview::SplitHost(value, domains.e2b);
    if (found || !parts || !IsMadeOf(parts->second, "abcdefghijklmnopqrstuvwxyz0123456789"))
      continue;
    std::tie(match->guest_port, match->guest_id) = *parts;
    found = match->guest_port == e2b::envd::kPort ? Dialect::kEnvd : Dialect::kPort;
  }
  return found;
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
  if (const std::optional<Dialect> named = ReadGuestHost(request, domains, match)) return *named;
  const bool has_envd_headers = ReadE2bHeaders(request, match);
  if (match->guest_port != e2b::envd::kPort) return Dialect::kPort;

  // An API's paths come before envd's headers, which some clients send with every request.
  const std::string first = match->segments.empty() ? "" : match->segments.front();
  if (request.target.starts_with("/v1/") || first == "api" || first == "openapi.json")
    return Dialect::kNative;
  if (StartsARouteOf(Dialect::kE2b, first)) return Dialect::kE2b;
  if (has_envd_headers || e2b::envd::Envd::Serves(match->segments)) return Dialect::kEnvd;

  // An E2B client that asks for a route which this server lacks must get E2B's kind of error.
  const std::string_view host = http::FindHeader(request.headers, "Host").value_or("");
  const bool from_e2b_client =
      !http::FindHeader(request.headers, e2b::kKeyHeader).value_or("").empty() ||
      policy::CanonicalHost(host.substr(0, host.find(':'))) == "api." + domains.e2b;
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
