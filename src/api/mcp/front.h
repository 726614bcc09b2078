// Serves /mcp, by MCP's streamable HTTP. Each request stands alone and gets one JSON response, and
// a client cancels it by hanging up.
#pragma once

#include "api/mcp/tool.h"

namespace space::api::mcp {

inline const Route kRoute{"POST /mcp", kMember, kToolCall, BodyLimit(kMaxMessageBytes), kRunsAgain};

class Front final : public api::Front {
 public:
  Async<> Screen(api::Call* call) override;
  Async<> Serve(api::Call* admitted) override;
  Task<> Fail(api::Call* call, Error error) override;

 private:
  // It fills `message` in as soon as it can, so that a refusal can have its id.
  Async<> ServeMessage(Call* call, Message* message);
  Task<Response> CallTool(Call* call, Message* request);

  std::vector<Tool> tools_ = AllTools();
  Semaphores writers_;
  std::map<OrgId, size_t> calls_;  // Under way.
};

}  // namespace space::api::mcp
