#include "api/e2b/dispatch.h"

#include <algorithm>

#include "api/e2b/envd/envd.h"
#include "api/signer.h"
#include "api/text.h"
#include "sandbox/ports.h"

namespace space::api::e2b {
namespace {

using Plane = Addressee::Plane;

// In lower case, and without its port or a final dot.
std::string NameIn(std::string_view host) {
  host = host.substr(0, host.find(':'));
  if (host.ends_with('.')) host.remove_suffix(1);
  return ToLower(host);
}

std::optional<Addressee> ByHost(const std::string& name, std::string_view domain) {
  const size_t dash = name.find('-');
  const size_t dot = name.find('.');
  if (dot == std::string::npos || dash > dot || name.substr(dot + 1) != domain) return std::nullopt;
  const std::string port = name.substr(0, dash);
  const std::string id = name.substr(dash + 1, dot - dash - 1);
  if (!IsMadeOf(port, "0123456789") || !IsMadeOf(id, "abcdefghijklmnopqrstuvwxyz0123456789"))
    return std::nullopt;
  return Addressee{Plane::kSandbox, id, sandbox::ParsePort(port).value_or(0)};
}

bool IsOneOf(std::string_view word, std::string_view words) {
  return std::ranges::count(Split(words, ' '), word) > 0;
}

}  // namespace

Addressee Dispatch(const http::Head& request, std::string_view domain) {
  for (const auto& [name, value] : request.headers) {
    if (!EqualsIgnoringCase(name, "Host")) continue;
    if (std::optional<Addressee> named = ByHost(NameIn(value), domain)) return std::move(*named);
  }
  const auto header = [&](std::string_view name) {
    return http::FindHeader(request.headers, name).value_or("");
  };
  Addressee inside{Plane::kSandbox, std::string(header(kIdHeader)), envd::kPort};
  if (inside.sandbox.empty()) inside.sandbox = Signer::SandboxNamedBy(header(kAccessHeader));
  if (!inside.sandbox.empty() && !header(kPortHeader).empty())
    inside.port = sandbox::ParsePort(header(kPortHeader)).value_or(0);
  if (inside.port != envd::kPort) return inside;
  if (request.target.starts_with("/v1/")) return {};

  const http::Target target = http::Target::Parse(request.target).value_or(http::Target());
  const std::string first = target.segments.empty() ? "" : target.segments.front();
  if (IsOneOf(first, "sandboxes snapshots templates secrets volumes volumecontent v2 v3"))
    return {Plane::kControl};
  if (IsOneOf(first, "api openapi.json")) return {};
  if (!inside.sandbox.empty() || !header(kAccessHeader).empty() || envd::Envd::Serves(target))
    return inside;
  const bool meant =
      !header("X-API-Key").empty() || NameIn(header("Host")) == StrCat("api.", domain);
  return {meant && first != "health" ? Plane::kControl : Plane::kNone};
}

}  // namespace space::api::e2b
