#include "api/mcp/terms.h"

#include "api/native/requests.h"
#include "base/crypto.h"
#include "store/metadata.h"

namespace space::api::mcp {
namespace {

// Agents seldom delete what they make.
constexpr Duration kIdleTimeout = 15min;
constexpr size_t kDigestBytes = 16;

// Of all that decides what a sandbox can reach or holds from the start.
std::string DigestOf(std::string_view template_name, const SandboxSpec& spec) {
  json::array facts;
  facts.emplace_back(template_name);
  facts.push_back(policy::DocumentToJson(spec.network.policy));
  facts.push_back(store::MetadataToJson(spec.metadata));
  for (const auto& [name, value] : spec.env) facts.push_back(json::array{"env", name, value});
  for (const policy::Placeholder& each : spec.network.placeholders)
    facts.push_back(json::array{"secret", each.secret, each.env, policy::ScopeToJson(each.scope)});
  for (const VolumeMount& each : spec.volumes)
    facts.push_back(json::array{"volume", each.name, each.path, each.read_only});
  return ToHex(Sha256(ToJson(std::move(facts))).substr(0, kDigestBytes));
}

Result<json::object> ReadBody(std::string_view header) {
  if (header.size() > kMaxTermsBytes) {
    return MakeError(ErrorKind::kInvalid, "is longer than ", kMaxTermsBytes,
                     " bytes; put long lists of hosts in one of the server's egress.profiles");
  }
  const std::optional<std::string> text = DecodeHeader(header);
  if (!text) return MakeError(ErrorKind::kInvalid, "is not valid base64");
  TRY_ASSIGN(json::object body, ParseJsonObject(*text));
  ObjectReader fields(body);
  for (const std::string_view key : {"name", "snapshot"}) {
    if (fields.Has(key)) return MakeError(ErrorKind::kInvalid, key, ": cannot be set for MCP");
  }
  if (ObjectAt(body, "metadata").contains(kLabel))
    return MakeError(ErrorKind::kInvalid, "metadata: the label ", kLabel, " is the server's own");
  return body;
}

Result<sandbox::Creation> ParseWith(json::object body, std::string_view template_name, Shape shape,
                                    Rolling rolling) {
  if (body["template"].is_null()) body["template"] = template_name;
  if (body["idle_timeout"].is_null()) body["idle_timeout"] = FormatDuration(kIdleTimeout);
  return native::ParseCreate(body, shape, rolling);
}

}  // namespace

Result<Terms> Terms::Of(const http::Fields& headers) {
  Result<json::object> body = ReadBody(http::FindHeader(headers, kTermsHeader).value_or("{}"));
  if (!body) return body.error().In(kTermsHeader).As(ErrorKind::kInvalid);
  const Result<sandbox::Creation> trial =
      ParseWith(*body, sandbox::kBaseTemplate, kSmallestShape, {});
  if (!trial) return trial.error().In(kTermsHeader).As(ErrorKind::kInvalid);
  Terms terms;
  terms.body_ = std::move(*body);
  terms.policy_ = policy::DocumentToJson(trial->spec.network.policy);
  terms.digest_ = DigestOf(terms.template_name(), trial->spec);
  return terms;
}

Result<sandbox::Creation> Terms::ToCreation(std::string_view template_name, Shape default_shape,
                                            const Rolling& default_rolling) const {
  TRY_ASSIGN(sandbox::Creation creation,
             ParseWith(body_, template_name, default_shape, default_rolling));
  creation.default_policy = false;
  creation.spec.metadata[std::string(kLabel)] = digest_;
  return creation;
}

bool Terms::Cover(const SandboxSpec& spec) const {
  const auto label = spec.metadata.find(std::string(kLabel));
  return !spec.hidden && label != spec.metadata.end() && label->second == MetadataValue(digest_);
}

bool Terms::HasPolicyOf(const SandboxSpec& spec) const {
  return policy::DocumentToJson(spec.network.policy) == policy_;
}

}  // namespace space::api::mcp
