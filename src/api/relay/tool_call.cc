#include "api/relay/tool_call.h"

#include "api/mcp/terms.h"
#include "runtime/builtin_templates.h"

namespace space::api::relay {

ToolCall ToolCallOf(const http::Fields& headers, std::string_view body) {
  ToolCall call{.subject = {.keyed = true}};
  const mcp::Message message = mcp::Message::Parse(body);
  if (!message.is_tool_call()) return call;
  if (StringAt(message.params, "name") == mcp::kCreateTool) {
    const Result<mcp::Terms> terms = mcp::Terms::Of(headers);
    if (!terms) return call;
    call.subject.kind = Subject::Kind::kNewSandbox;
    call.create = terms->body();
    // The larger of the two that a worker may choose.
    if (terms->template_name().empty()) call.create["template"] = runtime::kInterpreterTemplate;
    return call;
  }
  const std::string id = StringAt(ObjectAt(message.params, "arguments"), "sandbox");
  if (SandboxId::Parse(id)) call.subject = {Subject::Kind::kSandbox, Dialect::kNative, id, true};
  return call;
}

}  // namespace space::api::relay
