#include "gateway/screening.h"

#include <algorithm>

#include "gateway/common/refusal.h"
#include "policy/destination.h"

namespace space::gateway {
namespace {

using Names = std::initializer_list<std::string_view>;

bool IsOneOf(std::string_view name, Names names) {
  return std::ranges::any_of(names, [&](auto each) { return EqualsIgnoringCase(each, name); });
}

void RemoveAll(Head& head, Names names) {
  std::erase_if(head.headers, [&](const auto& header) { return IsOneOf(header.first, names); });
}

void RemoveHopByHop(Head& head) {
  std::string listed;
  for (const auto& [name, value] : head.headers) {
    if (EqualsIgnoringCase(name, "Connection")) listed.append(value).push_back(',');
  }
  if (!listed.empty()) {
    for (const std::string_view name : Split(listed, ',')) head.Remove(Trim(name));
  }
  RemoveAll(head, {"Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization",
                   "Proxy-Authenticate", "TE", "Upgrade", "HTTP2-Settings"});
}

Error Mismatch(std::string_view given, std::string_view expected) {
  return Denied("host-mismatch",
                StrCat("the request names ", Quote(given), " on a connection to ", expected));
}

Result<> CheckAuthority(std::string_view authority, Site& site, uint16_t port) {
  std::string_view host = authority;
  if (const size_t colon = host.rfind(':');
      colon != std::string_view::npos && !host.ends_with(']')) {
    const auto named = ParseInt<uint16_t>(host.substr(colon + 1));
    if (!named) return Malformed("the port in its Host is not valid");
    host = host.substr(0, colon);
    if (*named != port) {
      if (site.host.empty()) site = Site::Parse(host).value_or(site);
      return Mismatch(authority, StrCat("port ", port));
    }
  }
  if (!site.host.empty() && host == site.host) return Ok();
  TRY_ASSIGN(Site named, Site::Parse(host));
  if (site.host.empty()) site = named;
  return named.host == site.host ? Ok() : Mismatch(authority, site.host);
}

Result<> CheckTarget(Head& request, Site& site, uint16_t port) {
  std::string& target = request.target;
  const auto odd = [](unsigned char c) { return c <= ' ' || c == 0x7f || c == '#'; };
  if (std::ranges::any_of(target, odd)) return Malformed("its target holds a space or a fragment");
  if (target.starts_with('/') || (target == "*" && request.method == "OPTIONS")) return Ok();
  const size_t scheme_end = target.find("://");
  if (scheme_end == std::string::npos || !IsOneOf(target.substr(0, scheme_end), {"http", "https"}))
    return Malformed("its target is not a path");
  const size_t start = scheme_end + 3;
  const size_t end = std::min(target.find_first_of("/?", start), target.size());
  TRY(CheckAuthority(std::string_view(target).substr(start, end - start), site, port));
  target.erase(0, end);
  if (!target.starts_with('/')) target.insert(0, "/");
  return Ok();
}

Result<bool> WantsWebSocket(const Head& request) {
  bool websocket = false;
  for (const auto& [name, value] : request.headers) {
    // Some clients offer h2c on every request, and carry on without it.
    if (!EqualsIgnoringCase(name, "Upgrade") || EqualsIgnoringCase(value, "h2c")) continue;
    if (!EqualsIgnoringCase(value, "websocket") || request.method != "GET" || request.has_body)
      return Denied("upgrade", "the only upgrade that the gateway passes on is WebSocket");
    websocket = true;
  }
  return websocket;
}

// Many servers read a '_' in a header's name as a '-'.
bool Reroutes(std::string_view header, bool rules_read_requests) {
  if (header.empty() || ((header.front() | 0x20) != 'x' && (header.front() | 0x20) != 'f'))
    return false;
  std::string name = ToLower(header);
  std::ranges::replace(name, '_', '-');
  // Some CDNs and servers take these for the site, whatever Host says.
  return IsOneOf(name, {"forwarded", "x-forwarded-host", "x-forwarded-server", "x-host",
                        "x-original-host", "x-http-host-override"}) ||
         (name.starts_with("fastly-") && name != "fastly-key") ||
         (rules_read_requests &&
          IsOneOf(name, {"x-http-method-override", "x-http-method", "x-method-override",
                         "x-original-url", "x-rewrite-url"}));
}

}  // namespace

Result<Site> Site::Parse(std::string_view host) {
  if (Result<std::string> name = policy::ParseName(host)) return Site{std::move(*name), true};
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  if (const auto address =
          policy::Address::Parse(bracketed ? host.substr(1, host.size() - 2) : host))
    return Site{address->ToString()};
  const bool one_label =
      host.find('.') == std::string_view::npos && policy::ParseName(StrCat("a.", host));
  if (one_label) return Site{ToLower(host)};
  return Malformed(StrCat(Quote(host), " is not a valid host"));
}

Result<Screened> ScreenRequest(Head& request, Site& site, uint16_t port, bool rules_read_requests) {
  if (EqualsIgnoringCase(request.method, "CONNECT"))
    return Denied("connect", "the gateway is no proxy; connect directly");
  TRY(CheckAuthority(request.authority, site, port));
  TRY(CheckTarget(request, site, port));
  Screened screened{.expects_continue = EqualsIgnoringCase(request.Get("Expect"), "100-continue")};
  TRY_ASSIGN(screened.websocket, WantsWebSocket(request));
  const bool takes_trailers = request.Get("TE") == "trailers";

  RemoveHopByHop(request);
  RemoveAll(request, {"Expect", "Trailer"});
  std::erase_if(request.headers,
                [&](const auto& header) { return Reroutes(header.first, rules_read_requests); });
  if (screened.websocket)
    request.headers.insert(request.headers.end(),
                           {{"Connection", "Upgrade"}, {"Upgrade", "websocket"}});
  screened.overrides =
      !rules_read_requests && std::ranges::any_of(request.headers, [](const auto& header) {
        return Reroutes(header.first, true);
      });
  // gRPC servers insist on it.
  if (takes_trailers) request.headers.emplace_back("TE", "trailers");
  return screened;
}

void ScreenResponse(Head& response) {
  RemoveHopByHop(response);
  // Alt-Svc would send the client to QUIC, or to another port.
  RemoveAll(response, {"Alt-Svc", "X-Space-Rule"});
}

}  // namespace space::gateway
