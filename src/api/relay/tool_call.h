// What a request to /mcp is about. Only its body can tell: older clients put nothing in the head.
#pragma once

#include "api/relay/subject.h"
#include "base/json.h"

namespace space::api::relay {

struct ToolCall {
  Subject subject;
  json::object create;  // For kNewSandbox: the body of a native create that needs the same.
};

ToolCall ToolCallOf(const http::Fields& headers, std::string_view body);

}  // namespace space::api::relay
