// A tool, and one call of it. tools.json describes each to clients.
#pragma once

#include "api/dialect/call.h"
#include "api/mcp/terms.h"

namespace space::api::mcp {

using guest_io::kMaxPathBytes;
// How often a call that waits asks whether it is still wanted.
inline constexpr Duration kCancelCheck = 1s;

struct Call : api::Call {
  Semaphores* writers = nullptr;  // By sandbox, held while a file in it is changed.
  Terms terms;
  json::object arguments;  // Without "sandbox".
  Sandbox sandbox;         // The terms cover it. A create sets its id.

  bool cancelled() const { return exchange->ClientHasClosed(); }
  Async<guest_io::Guest> OpenGuest() const {
    return exchange->UnlessCut(services->sandboxes->Open(org, sandbox.id));
  }
  Async<guest_io::Guest> OpenFiles() const {
    return exchange->UnlessCut(services->sandboxes->OpenFiles(org, sandbox.id));
  }
};

struct Reply {
  std::string text;
  json::array images;
  json::object data;  // If it has any, that is the text too.
  bool failed = false;
};

struct Tool {
  std::string_view name;
  Async<Reply> (*run)(Call*);
};

std::vector<Tool> SandboxTools();
std::vector<Tool> RunTools();
std::vector<Tool> FileTools();
std::vector<Tool> AllTools();

// The result of tools/call. Whatever goes wrong is in it, for the model to read.
Task<json::object> RunTool(Tool tool, Call* call);

}  // namespace space::api::mcp
