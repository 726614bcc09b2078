#include "api/relay/tool_call.h"

#include "api/mcp/terms.h"
#include "host/templates/builtin.h"

namespace space::api::relay {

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
    if (terms->template_name().empty()) call.create["template"] = host::kInterpreterTemplate;
    return call;
  }
  const std::string id = StringAt(ObjectAt(message.params, "arguments"), "sandbox");
  if (SandboxId::Parse(id)) call.subject = {kSandbox, id};
  return call;
}

}  // namespace space::api::relay
