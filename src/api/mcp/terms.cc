#include "api/mcp/terms.h"

#include "api/request/request_fields.h"
#include "base/crypto.h"
#include "store/metadata.h"

namespace space::api::mcp {
namespace {

// Agents seldom delete what they make.
constexpr Duration kIdleTimeout = 15min;
constexpr size_t kDigestBytes = 16;

// Of all that decides what a sandbox can reach or holds from the start.
std::string DigestOf(const SandboxSpec& spec) {
  json::array facts;
  facts.emplace_back(spec.template_reference);
  facts.push_back(policy::DocumentToJson(spec.network.policy));
  facts.push_back(store::MetadataToJson(spec.metadata));
  for (const auto& [name, value] : spec.env) facts.push_back(json::array{"env", name, value});
  for (const policy::Placeholder& each : spec.network.placeholders)
    facts.push_back(json::array{"secret", each.secret, each.env.empty() ? each.secret : each.env,
                                policy::ScopeToJson(each.scope)});
  return ToHex(Sha256(ToJson(std::move(facts))).substr(0, kDigestBytes));
}

Result<json::object> ReadBody(std::string_view header) {
  if (header.size() > kMaxTermsBytes) {
    return MakeError(ErrorKind::kInvalid, "is longer than ", kMaxTermsBytes,
                     " bytes; put long lists of hosts in one of the server's egress.profiles");
  }
  const std::optional<std::string> text = DecodeHeader(header);
  if (!text) return MakeError(ErrorKind::kInvalid, "is not valid base64");
  return ParseJsonObject(*text);
}

Result<SandboxSpec> ReadSpec(const json::object& body, Shape default_shape) {
  ObjectReader fields(body);
  SandboxSpec spec{.template_reference = fields.Text("template", 512).value_or(""),
                   .shape = ReadShape(fields.Object("resources"), default_shape),
                   .env = ReadEnvironment(fields),
                   .metadata = ReadMetadata(fields),
                   .idle_timeout = fields.Span("idle_timeout").value_or(kIdleTimeout),
                   .chose_idle_timeout = fields.Has("idle_timeout")};
  ReadNetwork(fields, spec);
  if (spec.metadata.contains(std::string(kLabel)))
    fields.Reject("metadata", StrCat("the label ", kLabel, " is the server's own"));
  TRY(fields.Finish());
  return spec;
}

}  // namespace

Result<Terms> Terms::Of(const http::Fields& headers) {
  Result<json::object> body = ReadBody(http::FindHeader(headers, kTermsHeader).value_or("{}"));
  const Result<SandboxSpec> spec = body ? ReadSpec(*body, kSmallestShape) : body.error();
  if (!spec) return spec.error().In(kTermsHeader).As(ErrorKind::kInvalid);
  Terms terms;
  terms.body_ = std::move(*body);
  terms.policy_ = policy::DocumentToJson(spec->network.policy);
  terms.digest_ = DigestOf(*spec);
  return terms;
}

Result<SandboxSpec> Terms::ToSpec(const SandboxSpec& defaults) const {
  TRY_ASSIGN(SandboxSpec spec, ReadSpec(body_, defaults.shape));
  spec.rolling = defaults.rolling;
  spec.metadata[std::string(kLabel)] = digest_;
  return spec;
}

bool Terms::Cover(const SandboxSpec& spec) const {
  const auto label = spec.metadata.find(std::string(kLabel));
  return !spec.hidden && label != spec.metadata.end() && label->second == MetadataValue(digest_);
}

bool Terms::HasPolicyOf(const SandboxSpec& spec) const {
  return policy::DocumentToJson(spec.network.policy) == policy_;
}

}  // namespace space::api::mcp
