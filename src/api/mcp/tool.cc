#include "api/mcp/tool.h"

#include <cmath>

#include "base/log.h"

namespace space::api::mcp {
namespace {

// To JSON Schema 8000.0 is an integer, and some models' clients write every number so.
void RestoreIntegers(json::object& arguments) {
  constexpr double kLargestExact = 0x1p53;
  for (auto& member : arguments) {
    const double* number = member.value().if_double();
    if (number != nullptr && std::abs(*number) <= kLargestExact && std::trunc(*number) == *number)
      member.value() = static_cast<int64_t>(*number);
  }
}

// One under other terms reads as one that does not exist.
Result<Sandbox> TakeSandbox(Call* call) {
  const std::string text = StringAt(call->arguments, "sandbox");
  call->arguments.erase("sandbox");
  if (text.empty()) return MakeError(ErrorKind::kSchema, "sandbox: give an id from ", kCreateTool);
  if (const std::optional<SandboxId> id = SandboxId::Parse(text)) {
    Result<Sandbox> found = call->services->sandboxes->Get(call->org, *id);
    if (found && call->terms.Cover(found->spec)) return found;
  }
  return MakeError(ErrorKind::kNotFound, "no sandbox ", Quote(text),
                   " among those that these tools have made; use ", kCreateTool);
}

Async<Reply> Run(Tool tool, Call* call) {
  RestoreIntegers(call->arguments);
  if (tool.name == kCreateTool) co_return co_await tool.run(call);
  CO_TRY_ASSIGN(call->sandbox, TakeSandbox(call));
  Result<Reply> reply = co_await tool.run(call);
  if (!reply && !call->services->sandboxes->Get(call->org, call->sandbox.id)) {
    co_return MakeError(ErrorKind::kUnavailable,
                        "the sandbox was deleted during the call, or moved to another host. If it "
                        "was moved, the next call finds it");
  }
  co_return reply;
}

}  // namespace

std::vector<Tool> AllTools() {
  return Concatenate<Tool>({SandboxTools(), RunTools(), FileTools()});
}

Task<json::object> RunTool(Tool tool, Call* call) {
  Result<Reply> reply = co_await Run(tool, call);
  if (!reply) {
    if (reply.error().kind == ErrorKind::kInternal) LogIfFailed(reply, "the tool ", tool.name);
    reply = Reply{.text = reply.error().message, .failed = true};
  }
  json::object result = {{"isError", reply->failed}};
  if (!reply->data.empty()) {
    reply->text = ToJson(reply->data);
    result["structuredContent"] = std::move(reply->data);
  }
  json::array& content = result["content"].emplace_array();
  const std::string notice =
      co_await call->services->sandboxes->NoticeOf(call->org, call->sandbox.id, true);
  if (!notice.empty())
    content.push_back(json::object{{"type", "text"}, {"text", StrCat('[', notice, "]\n")}});
  content.push_back(json::object{{"type", "text"}, {"text", reply->text}});
  for (json::value& image : reply->images) content.push_back(std::move(image));
  co_return result;
}

}  // namespace space::api::mcp
