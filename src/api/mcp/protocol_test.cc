#include "api/mcp/protocol.h"

#include "api/mcp/tool.h"
#include "support/json_text.h"
#include "support/property.h"

namespace space::api::mcp {
namespace {

Message Parsed(const std::string& text) { return Message::Parse(ToJson(Object(text))); }

Message Modern(const std::string& method, const std::string& version = "2026-07-28") {
  return Parsed(StrCat("{'jsonrpc': '2.0', 'id': 1, 'method': '", method,
                       "', 'params': {'name': 'read_file', '_meta': {"
                       "'io.modelcontextprotocol/clientCapabilities': {},"
                       "'io.modelcontextprotocol/protocolVersion': '",
                       version, "'}}}"));
}

Message Legacy(const std::string& method, const std::string& params = "{}") {
  return Parsed(
      StrCat("{'jsonrpc': '2.0', 'id': 'a', 'method': '", method, "', 'params': ", params, '}'));
}

int CodeOf(const std::optional<Fault>& fault) { return fault ? fault->code : 0; }

TEST(McpMessage, IsARequestOrANotification) {
  const std::vector<std::pair<std::string, int>> cases = {
      {R"({"jsonrpc": "2.0", "id": 0, "method": "ping"})", 0},
      {R"({"jsonrpc": "2.0", "method": "notifications/initialized"})", 0},
      {R"({"jsonrpc": "2.0", "id": 1)", Fault::kParse},
      {"", Fault::kParse},
      {R"([{"jsonrpc": "2.0", "id": 1, "method": "ping"}])", Fault::kRequest},
      {R"({"id": 1, "method": "ping"})", Fault::kRequest},
      {R"({"jsonrpc": "2.0", "id": 1, "result": {}})", Fault::kRequest},
      {R"({"jsonrpc": "2.0", "id": null, "method": "ping"})", Fault::kRequest},
      {R"({"jsonrpc": "2.0", "id": 1.5, "method": "ping"})", Fault::kRequest},
      {R"({"jsonrpc": "2.0", "id": 1, "method": "ping", "params": []})", Fault::kRequest}};
  for (const auto& [text, code] : cases)
    EXPECT_EQ(CodeOf(Message::Parse(text).fault), code) << text;
}

TEST(McpRequest, NeedsHeadersThatMatchItsBody) {
  const Message call = Modern("tools/call");
  const http::Fields headers = {{"mcp-protocol-version", "2026-07-28"},
                                {"mcp-method", "tools/call"},
                                {"mcp-name", "=?base64?cmVhZF9maWxl?="}};
  EXPECT_EQ(CodeOf(CheckRequest(call, headers)), 0);
  for (size_t i = 0; i < headers.size(); ++i) {
    http::Fields wrong = headers;
    wrong[i].second = "other";
    EXPECT_EQ(CodeOf(CheckRequest(call, wrong)), Fault::kHeaders) << i;
    http::EraseHeader(wrong, headers[i].first);
    EXPECT_EQ(CodeOf(CheckRequest(call, wrong)), Fault::kHeaders) << i;
  }
}

TEST(McpRequest, NeedsAKnownVersion) {
  const Message future = Modern("tools/list", "2099-01-01");
  const Response refusal =
      Reject(future, CheckRequest(future, HeadersFor(future)).value_or(Fault()));
  EXPECT_EQ(refusal.status, 400);
  EXPECT_EQ(IntAt(ObjectAt(refusal.body, "error"), "code"), -32022);
  const json::object& data = ObjectAt(ObjectAt(refusal.body, "error"), "data");
  EXPECT_EQ(StringAt(data, "requested"), "2099-01-01");
  EXPECT_EQ(ArrayAt(data, "supported").at(0), "2026-07-28");

  const auto check = [](const std::string& version) {
    return CodeOf(CheckRequest(Legacy("tools/list"), {{"MCP-Protocol-Version", version}}));
  };
  EXPECT_EQ(check("2025-06-18"), 0);
  EXPECT_EQ(check("2026-07-28"), Fault::kParams);
  EXPECT_EQ(check("1.0"), Fault::kVersion);
  EXPECT_EQ(CodeOf(CheckRequest(Legacy("tools/list"), {})), 0);
}

TEST(McpAnswer, AgreesOnAVersionThatHasAHandshake) {
  const auto agreed = [](const std::string& asked) {
    const Response response = Answer(Legacy("initialize", "{'protocolVersion': '" + asked + "'}"));
    return StringAt(ObjectAt(response.body, "result"), "protocolVersion");
  };
  EXPECT_EQ(agreed("2025-06-18"), "2025-06-18");
  EXPECT_EQ(agreed("2024-11-05"), "2024-11-05");
  EXPECT_EQ(agreed("2026-07-28"), "2025-11-25");
  EXPECT_EQ(agreed("nonsense"), "2025-11-25");
}

TEST(McpAnswer, SuitsTheRevision) {
  EXPECT_EQ(Answer(Legacy("ping")).body, Object("{'jsonrpc': '2.0', 'id': 'a', 'result': {}}"));
  EXPECT_EQ(Answer(Modern("ping")).status, 404);
  EXPECT_EQ(Answer(Legacy("prompts/list")).status, 200);
  EXPECT_EQ(Fail(Legacy("tools/call"), {Fault::kParams, "no tool"}).status, 200);
  EXPECT_EQ(Fail(Modern("tools/call"), {Fault::kParams, "no tool"}).status, 400);
  for (const char* method : {"server/discover", "tools/list"}) {
    const json::object result = ObjectAt(Answer(Modern(method)).body, "result");
    EXPECT_EQ(StringAt(result, "resultType"), "complete");
    EXPECT_TRUE(result.contains("ttlMs") && result.contains("cacheScope"));
  }
}

TEST(McpAnswer, HasANullIdIfItCouldReadNone) {
  EXPECT_EQ(Reject({}, {Fault::kRequest, "no"}).body,
            Object("{'jsonrpc': '2.0', 'id': null, 'error': {'code': -32600, 'message': 'no'}}"));
}

TEST(McpTools, AreExactlyThoseThatAreDescribed) {
  std::vector<std::string> described;
  for (const json::value& each : ToolDefinitions()) {
    described.push_back(StringAt(each.as_object(), "name"));
    const json::array& required = ArrayAt(ObjectAt(each.as_object(), "inputSchema"), "required");
    EXPECT_EQ(!required.empty() && required[0] == "sandbox", described.back() != kCreateTool);
  }
  std::vector<std::string> served;
  for (const Tool& tool : AllTools()) served.emplace_back(tool.name);
  EXPECT_THAT(served, testing::UnorderedElementsAreArray(described));
}

RC_GTEST_PROP(McpHeader, CarriesAnyText, ()) {
  const std::string text = AnyMixOf({"=?base64?", "?=", " ", "\r\n", "a"});
  const std::string value = EncodeHeader(text);
  RC_ASSERT(Printable(value) == value);
  RC_ASSERT(Trim(value) == value);
  RC_ASSERT(DecodeHeader(value).value_or("undecodable") == text);
}

}  // namespace
}  // namespace space::api::mcp
