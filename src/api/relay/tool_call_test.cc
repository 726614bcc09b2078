#include "api/relay/tool_call.h"

#include "support/json_text.h"

namespace space::api::relay {
namespace {

ToolCall CallWith(const std::string& params, const http::Fields& headers = {}) {
  return ToolCallOf(headers, ToJson(Object("{'jsonrpc': '2.0', 'id': 1, 'method': 'tools/call', "
                                           "'params': " +
                                           params + '}')));
}

TEST(ToolCall, GoesToItsSandbox) {
  const std::string id = SandboxId::New().str();
  EXPECT_EQ(CallWith("{'name': 'read_file', 'arguments': {'sandbox': '" + id + "'}}").subject,
            (Subject{kSandbox, id}));
  EXPECT_EQ(CallWith("{'name': 'read_file', 'arguments': {'sandbox': 'x'}}").subject.owner,
            kAnyWorker);
  EXPECT_EQ(ToolCallOf({}, "{").subject.owner, kAnyWorker);
}

TEST(ToolCall, ACreateIsPlacedByItsTerms) {
  const std::string create = "{'name': 'create_sandbox'}";
  EXPECT_EQ(CallWith(create).subject.owner, kNewSandbox);
  EXPECT_EQ(CallWith(create).create, Object("{'template': 'code-interpreter-v1'}"));
  const json::object terms = Object("{'template': 'app', 'resources': {'memory_mib': 768}}");
  EXPECT_EQ(CallWith(create, {{"Space-Sandbox", ToJson(terms)}}).create, terms);
  EXPECT_EQ(CallWith(create, {{"Space-Sandbox", "{"}}).subject.owner, kAnyWorker);
}

}  // namespace
}  // namespace space::api::relay
