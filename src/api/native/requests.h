// The native API's request bodies, as typed values.
#pragma once

#include "api/request/request_fields.h"
#include "guest_io/files.h"
#include "guest_io/process_io.h"
#include "sandbox/sandboxes.h"

namespace space::api::native {

inline constexpr size_t kMaxSandboxNameBytes = 256;

using guest_io::kMaxPathBytes;
inline constexpr size_t kMaxUserBytes = 256;

Result<sandbox::Creation> ParseCreate(const json::object& body, SandboxSpec defaults);
// A create, and the first command of its sandbox.
struct Run {
  sandbox::Creation creation;
  guest_io::Command command;
};
Result<Run> ParseRun(const json::object& body, SandboxSpec defaults);
// For the kinds that Sandboxes::Submit takes.
Result<OperationArguments> ParseOperation(OperationKind kind, const json::object& body);
Result<OperationArguments> ParseSaveTemplate(const json::object& body);
// Turns rolling checkpoints on. What `fields` leaves out is as in `defaults`.
Rolling ReadRolling(ObjectReader fields, Rolling defaults);

// Of PATCH, which can change only the policy.
Result<policy::Document> ParseUpdate(const json::object& body,
                                     const policy::Document& template_default = {});
// Of PATCH on a template's tag.
Result<sandbox::TemplateSettings> ParseTemplateSettings(const json::object& body);

// For a command or a process session, and for a terminal session.
Result<guest_io::Command> ParseCommand(const json::object& body, bool stdin_by_default);
Result<guest_io::Command> ParseTerminal(const json::object& body);

guest_io::TerminalSize ReadTerminalSize(ObjectReader fields);
// A required path, and the optional user to act as.
std::string ReadPath(ObjectReader& fields, std::string_view key = "path");
std::string ReadUser(ObjectReader& fields);

}  // namespace space::api::native
