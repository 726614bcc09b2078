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

namespace id_prefix {
inline constexpr std::string_view kSnapshot = "snap_";
}
using SnapshotId = Id<id_prefix::kSnapshot>;

enum class SandboxState : uint8_t {
  kCreating,
  kRunning,
  kPaused,
  kSuspended,
  kFailed,
  kDeleting,
  kDeleted,
};
inline constexpr EnumNames<SandboxState, 7> kSandboxStates = {
    {"creating", "running", "paused", "suspended", "failed", "deleting", "deleted"}};

enum class IdleAction : uint8_t { kSuspend, kDelete };
inline constexpr EnumNames<IdleAction, 2> kIdleActions = {{"suspend", "delete"}};

using Environment = std::map<std::string, std::string>;
using MetadataValue = std::variant<std::string, int64_t, bool>;
using Metadata = std::map<std::string, MetadataValue>;

struct NetworkSpec {
  policy::Document policy;
  std::vector<policy::Placeholder> placeholders;
};

// Checkpoints that are taken unasked.
struct Rolling {
  Duration interval = 0ms;  // Zero for none.
  Duration retention = 7 * 24h;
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
  Rolling rolling;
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
  // Why it has failed, or why the server's last attempt to suspend, wake or checkpoint it did.
  std::string failure;
  Timestamp created_at;
  Timestamp updated_at;

  std::string base;     // The template's snapshot that it, and each of its own, stands on.
  std::string machine;  // Of its VM: see Vmm::Machine.
  // Its latest snapshot. That is all of a suspended sandbox, and what a running one changes.
  std::string manifest;
  std::optional<Timestamp> saved_at;
  int64_t epoch = 0;  // Grows whenever its history branches.
  SandboxId forked_from;
  std::string recovery;  // What it lost when its VM was found gone, if that ever happened.
};

// A snapshot that is kept under a name.
struct Checkpoint {
  SnapshotId id;
  OrgId org;
  SandboxId sandbox;
  std::string name;
  bool rolling = false;
  std::string manifest;
  uint64_t stored_bytes = 0;
  Timestamp created_at;
};

enum class OperationKind : uint8_t {
  kCreate,
  kDelete,
  kUpdate,
  kPause,
  kSuspend,
  kWake,
  kCheckpoint,
  kRollback,
  kFork,
  kEnableRolling,
  kDisableRolling,
};
inline constexpr EnumNames<OperationKind, 11> kOperationKinds = {
    {"create_sandbox", "delete_sandbox", "update_sandbox", "pause_sandbox", "suspend_sandbox",
     "wake_sandbox", "checkpoint_sandbox", "rollback_sandbox", "fork_sandbox",
     "enable_sandbox_snapshots", "disable_sandbox_snapshots"}};

inline constexpr EnumNames<OperationKind, 11> kActions = {
    {"create", "delete", "update", "pause", "suspend", "wake", "checkpoint", "rollback", "fork",
     "enable_snapshots", "disable_snapshots"}};

enum class OperationState : uint8_t { kRunning, kSucceeded, kFailed, kCanceled };
inline constexpr EnumNames<OperationState, 4> kOperationStates = {
    {"running", "succeeded", "failed", "canceled"}};

struct Child {
  SandboxId id;
  SandboxState state = SandboxState::kCreating;
  std::string error;
};

// What was asked for. Each kind of operation uses a few of these.
struct OperationArguments {
  std::string checkpoint;  // Its name, or for a rollback also its id.
  bool boot_from_disk = false;
  bool stay_suspended = false;
  int64_t count = 0;
  Metadata metadata;
};

struct Operation {
  OperationId id;
  OrgId org;
  SandboxId sandbox;
  OperationKind kind = OperationKind::kCreate;
  OperationState state = OperationState::kRunning;
  std::string error;
  Timestamp created_at;
  std::optional<Timestamp> completed_at;
  OperationArguments arguments;

  std::string error_code;
  SandboxState reached = SandboxState::kRunning;
  std::vector<Child> children;
};

inline SnapshotId CheckpointIdOf(const Operation& operation) {
  return SnapshotId::FromUuid(operation.id.uuid()).value_or(SnapshotId());
}

enum class SessionKind : uint8_t { kProcess, kTerminal, kFileWatch };
inline constexpr EnumNames<SessionKind, 3> kSessionKinds = {{"process", "terminal", "file_watch"}};

// The right to stream from one process or watch.
struct Session {
  std::string id;
  std::string target;  // Its id in the guest. That is the id of the session that started it.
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
