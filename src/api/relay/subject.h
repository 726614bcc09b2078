// What a request is about, and so which worker must serve it. This grants nothing: the worker
// checks every key and token.
#pragma once

#include "api/dialect/route.h"
#include "base/json.h"

namespace space::api::relay {

struct Subject {
  Owner owner = kAnyWorker;  // Also if it names nothing that could exist: any worker can say so.
  std::string id;            // As it is stored. A volume's may be its name instead.

  bool operator==(const Subject&) const = default;
};

Subject SubjectOf(const http::Head& request, const Match& match);

// What a request to /mcp is about. Only its body can tell: older clients put nothing in the head.
struct ToolCall {
  Subject subject;
  json::object create;  // For kNewSandbox: the body of a native create that needs the same.
};

ToolCall ToolCallOf(const http::Fields& headers, std::string_view body);

}  // namespace space::api::relay
