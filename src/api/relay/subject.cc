#include "api/relay/subject.h"

#include "api/e2b/names.h"
#include "api/e2b/signed_url.h"
#include "api/mcp/terms.h"
#include "runtime/builtin_templates.h"
#include "store/build_table.h"

namespace space::api::relay {
namespace {

constexpr size_t kLongestName = 256;

template <typename Id>
std::string TextOf(const std::optional<Id>& id) {
  return id ? id->str() : "";
}

// A session's id is its kind's prefix, and then a UUID.
std::string SessionIn(std::string_view text) {
  const size_t prefix = text.size() - std::min(text.size(), kUuidLayout.size());
  const bool plausible = prefix <= 16 && IsUuid(text.substr(prefix)) &&
                         IsMadeOf(text.substr(0, prefix), "abcdefghijklmnopqrstuvwxyz_");
  return plausible ? std::string(text) : "";
}

std::string VolumeIn(std::string_view text) {
  return text.size() <= kLongestName && Printable(text) == text ? std::string(text) : "";
}

// The id of the thing whose worker must serve the request. Empty if that is not a valid id.
std::string IdIn(const Match& match, Owner owner) {
  const bool is_e2b = match.dialect != Dialect::kNative && match.dialect != Dialect::kPreview;
  const std::string& named = match.parameters.empty() ? match.guest_id : match.parameters.front();
  switch (owner) {
    case kSandbox: return TextOf(is_e2b ? e2b::ParseId(named) : SandboxId::Parse(named));
    case kOperation: return TextOf(OperationId::Parse(named));
    case kSession: return SessionIn(named);
    case kVolume: return VolumeIn(named);
    case kBuild:  // E2B's paths name the template first.
      return TextOf(is_e2b ? BuildId::FromUuid(match.parameters.back()) : BuildId::Parse(named));
    default: return "";
  }
}

}  // namespace

Subject SubjectOf(const http::Head& request, const Match& match) {
  Owner owner = match.route != nullptr ? match.route->owner : kAnyWorker;
  if (match.dialect == Dialect::kEnvd) {
    if (match.guest_id.empty()) return {e2b::SignedUrl::Of(request) ? kSignedUrl : kAnyWorker};
    owner = kSandbox;  // Even with no route, because any other worker would report it gone.
  }
  // Workers of a later release may have a route that this replica lacks.
  if (constexpr std::string_view kPrefix = "/v1/sandboxes/";
      match.route == nullptr && request.target.starts_with(kPrefix)) {
    const std::string id = request.target.substr(
        kPrefix.size(), request.target.find_first_of("/:?", kPrefix.size()) - kPrefix.size());
    if (SandboxId::Parse(id)) return {kSandbox, id};
  }
  if (owner == kNewSandbox || owner == kNewBuild || owner == kToolCall) return {owner};
  std::string id = IdIn(match, owner);
  return {id.empty() ? kAnyWorker : owner, std::move(id)};
}

ToolCall ToolCallOf(const http::Fields& headers, std::string_view body) {
  ToolCall call;
  const mcp::Message message = mcp::Message::Parse(body);
  if (!message.is_tool_call()) return call;
  if (StringAt(message.params, "name") == mcp::kCreateTool) {
    const Result<mcp::Terms> terms = mcp::Terms::Of(headers);
    if (!terms) return call;
    call.subject.owner = kNewSandbox;
    call.create = terms->body();
    // The larger of the two that a worker may choose.
    if (terms->template_name().empty()) call.create["template"] = runtime::kInterpreterTemplate;
    return call;
  }
  const std::string id = StringAt(ObjectAt(message.params, "arguments"), "sandbox");
  if (SandboxId::Parse(id)) call.subject = {kSandbox, id};
  return call;
}

}  // namespace space::api::relay
