// What the server remembers. An enum's names are what the database and the native API hold.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>

#include "base/enum_names.h"
#include "base/id.h"
#include "base/shape.h"
#include "base/time.h"
#include "policy/document.h"

namespace space {

enum class SandboxState : uint8_t { kCreating, kRunning, kFailed, kDeleting, kDeleted };
inline constexpr EnumNames<SandboxState, 5> kSandboxStates = {
    {"creating", "running", "failed", "deleting", "deleted"}};

enum class IdleAction : uint8_t { kSuspend, kDelete };
inline constexpr EnumNames<IdleAction, 2> kIdleActions = {{"suspend", "delete"}};

using Environment = std::map<std::string, std::string>;
using MetadataValue = std::variant<std::string, int64_t, bool>;
using Metadata = std::map<std::string, MetadataValue>;

struct NetworkSpec {
  policy::Document policy;
  std::vector<policy::Placeholder> placeholders;
};

// What the client asked for.
struct SandboxSpec {
  std::string name;
  std::string template_reference;
  Shape shape;
  Environment env;
  Metadata metadata;
  Duration idle_timeout = 6h;
  IdleAction idle_action = IdleAction::kSuspend;
  NetworkSpec network;
};

struct Sandbox {
  SandboxId id;
  OrgId org;
  SandboxSpec spec;
  std::string template_digest;
  std::string runtime;
  std::string accelerator;
  SandboxState state = SandboxState::kCreating;
  VmId vm;
  std::string failure;
  Timestamp created_at;
  Timestamp updated_at;
};

enum class OperationKind : uint8_t { kCreate, kDelete, kUpdate };
inline constexpr EnumNames<OperationKind, 3> kOperationKinds = {
    {"create_sandbox", "delete_sandbox", "update_sandbox"}};

enum class OperationState : uint8_t { kRunning, kSucceeded, kFailed, kCanceled };
inline constexpr EnumNames<OperationState, 4> kOperationStates = {
    {"running", "succeeded", "failed", "canceled"}};

struct Operation {
  OperationId id;
  OrgId org;
  SandboxId sandbox;
  OperationKind kind = OperationKind::kCreate;
  OperationState state = OperationState::kRunning;
  std::string error;
  Timestamp created_at;
  std::optional<Timestamp> completed_at;
};

enum class SessionKind : uint8_t { kProcess, kTerminal, kFileWatch };
inline constexpr EnumNames<SessionKind, 3> kSessionKinds = {{"process", "terminal", "file_watch"}};

// The right to stream from one process or watch, which has the same id in the guest.
struct Session {
  std::string id;
  OrgId org;
  SandboxId sandbox;
  SessionKind kind = SessionKind::kProcess;
  bool terminal = false;
  bool open_stdin = false;
  std::string path;
  Timestamp created_at;
  Timestamp expires_at;
  bool revoked = false;
};

}  // namespace space
