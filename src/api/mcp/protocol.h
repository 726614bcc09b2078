// MCP's messages and headers. Nothing is kept from one message to the next, so a client may open
// with `initialize`, as before revision 2026-07-28, or name its revision in each request.
#pragma once

#include "base/json.h"
#include "base/units.h"
#include "http/message.h"

namespace space::api::mcp {

inline constexpr size_t kMaxMessageBytes = 2 * kMiB;
// Tool calls that one organisation may have under way on one server or worker.
inline constexpr size_t kMaxCalls = 64;
// Every other tool has the argument "sandbox".
inline constexpr std::string_view kCreateTool = "create_sandbox";

// JSON-RPC's error.
struct Fault {
  enum Code : int16_t {
    kParse = -32700,
    kRequest = -32600,
    kMethod = -32601,
    kParams = -32602,
    kInternal = -32603,
    kHeaders = -32020,
    kVersion = -32022,
  };

  Code code = kRequest;
  std::string message;
  json::object data;
};

struct Message {
  json::value id;  // Null in a notification, and if it cannot be read.
  std::string method;
  json::object params;
  std::optional<std::string> version;  // If it names its own.
  std::optional<Fault> fault;          // If it is neither a request nor a notification.

  static Message Parse(std::string_view text);
  bool is_tool_call() const { return method == "tools/call"; }
};

struct Response {
  int status = 200;
  json::object body;
};

// Whether a request's revision is known, and its headers say what its body does.
std::optional<Fault> CheckRequest(const Message& request, const http::Fields& headers);
// Those that CheckRequest wants.
http::Fields HeadersFor(const Message& request);

// For any request but a tool call.
Response Answer(const Message& request);
Response Succeed(const Message& request, json::object result);
// For a request that was in order, but whose method has failed.
Response Fail(const Message& request, const Fault& fault);
// For one that never reached its method.
Response Reject(const Message& request, const Fault& fault, int status = 400);

// Any text as a header's value: as it is if that is safe, or else as "=?base64?...?=".
std::string EncodeHeader(std::string_view text);
std::optional<std::string> DecodeHeader(std::string_view value);

// What tools/list answers with.
const json::array& ToolDefinitions();

}  // namespace space::api::mcp
