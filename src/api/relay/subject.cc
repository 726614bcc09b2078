#include "api/relay/subject.h"

#include "api/e2b/dispatch.h"
#include "api/e2b/names.h"
#include "api/e2b/signed_url.h"
#include "api/path_pattern.h"
#include "api/text.h"
#include "store/build_table.h"

namespace space::api::relay {
namespace {

using Kind = Subject::Kind;
using Segments = std::vector<std::string>;

constexpr size_t kLongestName = 256;

// With no id, it is about nothing that exists.
Subject About(Subject subject, Kind kind, std::string id) {
  if (!id.empty()) subject.kind = kind;
  subject.id = std::move(id);
  return subject;
}

template <typename Id>
std::string TextOf(const std::optional<Id>& id) {
  return id ? id->str() : "";
}

// A kind's prefix, and then a UUID.
std::string SessionIn(std::string_view text) {
  const size_t prefix = text.size() - std::min(text.size(), kUuidLayout.size());
  const bool plausible = prefix <= 16 && IsUuid(text.substr(prefix)) &&
                         IsMadeOf(text.substr(0, prefix), "abcdefghijklmnopqrstuvwxyz_");
  return plausible ? std::string(text) : "";
}

std::string VolumeIn(std::string_view text) {
  return text.size() <= kLongestName && Printable(text) == text ? std::string(text) : "";
}

Subject OfNative(std::string_view method, Segments path) {
  if (path.size() > 1 && path[0] == "api" && path[1] == "v1") path.erase(path.begin());
  Subject subject{.dialect = Dialect::kNative, .keyed = true};
  if (method == "POST" && path == Segments{"mcp"}) subject.kind = Kind::kToolCall;
  if (path.size() < 2 || path[0] != "v1") return subject;
  const std::string& collection = path[1];
  if (path.size() == 2) {
    if (method == "POST" && collection == "sandboxes") subject.kind = Kind::kNewSandbox;
    if (method == "POST" && collection == "builds") subject.kind = Kind::kNewBuild;
    return subject;
  }
  const std::string id = path[2].substr(0, path[2].find(':'));
  if (collection == "sandboxes")
    return About(subject, Kind::kSandbox, TextOf(SandboxId::Parse(id)));
  if (collection == "operations")
    return About(subject, Kind::kOperation, TextOf(OperationId::Parse(id)));
  if (collection == "volumes") return About(subject, Kind::kVolume, VolumeIn(id));
  if (collection == "builds") return About(subject, Kind::kBuild, TextOf(BuildId::Parse(id)));
  if (collection != "sessions") return subject;
  subject.keyed = false;
  return About(subject, Kind::kSession, SessionIn(id));
}

Subject OfControl(std::string_view method, Segments path) {
  Subject subject{.dialect = Dialect::kE2b, .keyed = true};
  if (!path.empty() && (path[0] == "v2" || path[0] == "v3")) path.erase(path.begin());
  if (path.empty()) return subject;
  const std::string& collection = path[0];
  if (path.size() == 1) {
    if (method == "POST" && collection == "sandboxes") subject.kind = Kind::kNewSandbox;
    if (method == "POST" && collection == "templates") subject.kind = Kind::kNewBuild;
    return subject;
  }
  if (collection == "sandboxes")
    return About(subject, Kind::kSandbox, TextOf(e2b::ParseId(path[1])));
  if (collection == "volumes" || collection == "volumecontent") {
    subject.keyed = collection == "volumes";
    return About(subject, Kind::kVolume, VolumeIn(path[1]));
  }
  if (collection == "templates" && path.size() >= 4 && path[2] == "builds")
    return About(subject, Kind::kBuild, TextOf(BuildId::FromUuid(path[3])));
  // An upload's URL has a token of its own.
  subject.keyed = method != "PUT" || !MatchPath("/templates/{id}/files/{hash}", path);
  return subject;
}

Segments PathOf(const http::Head& request) {
  return http::Target::Parse(request.target).value_or(http::Target()).segments;
}

}  // namespace

Subject SubjectOf(const http::Head& request, const Domains& domains) {
  for (const auto& [name, value] : request.headers) {
    if (!EqualsIgnoringCase(name, "Host")) continue;
    if (const std::optional<preview::Address> address = domains.previews.Match(value))
      return About({.dialect = Dialect::kPreview}, Kind::kSandbox, address->sandbox.str());
  }
  const e2b::Addressee to = e2b::Dispatch(request, domains.e2b);
  switch (to.plane) {
    case e2b::Addressee::Plane::kNone: return OfNative(request.method, PathOf(request));
    case e2b::Addressee::Plane::kControl: return OfControl(request.method, PathOf(request));
    case e2b::Addressee::Plane::kSandbox: break;
  }
  if (!to.sandbox.empty())
    return About({.dialect = Dialect::kE2b}, Kind::kSandbox, TextOf(e2b::ParseId(to.sandbox)));
  return {e2b::SignedUrl::Of(request) ? Kind::kSignedUrl : Kind::kAnything, Dialect::kE2b};
}

}  // namespace space::api::relay
