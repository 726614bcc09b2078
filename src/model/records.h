// The records that the server stores. store/ maps their members to columns. The names in each
// EnumNames appear in the database and the native API, so they never change.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <variant>

#include "base/enum_names.h"
#include "base/id.h"
#include "base/shape.h"
#include "base/time.h"
#include "model/volume_records.h"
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
  kStopped,  // It has its disk, and no memory.
  kFailed,
  kDeleting,
  kDeleted,
};
inline constexpr EnumNames<SandboxState, 8> kSandboxStates = {
    {"creating", "running", "paused", "suspended", "stopped", "failed", "deleting", "deleted"}};

enum class IdleAction : uint8_t { kSuspend, kDelete };
inline constexpr EnumNames<IdleAction, 2> kIdleActions = {{"suspend", "delete"}};

using Environment = std::map<std::string, std::string>;
using MetadataValue = std::variant<std::string, int64_t, bool>;
using Metadata = std::map<std::string, MetadataValue>;

struct NetworkSpec {
  policy::Document policy;
  std::vector<policy::Placeholder> placeholders;
};

// Checkpoints that the server takes on a schedule.
struct Rolling {
  Duration interval = 0ms;  // Zero for none.
  Duration retention = 7 * 24h;
};

// kShutDown is a suspend after which the sandbox boots from its disk.
enum class EndAction : uint8_t { kDelete, kSuspend, kShutDown };
inline constexpr EnumNames<EndAction, 3> kEndActions = {{"delete", "suspend", "shut_down"}};

// How long a sandbox runs from each start, whether it is used or not.
struct Lifetime {
  Duration span = 0ms;  // Zero for no end.
  EndAction action = EndAction::kDelete;
};

// For HTTP requests to ports that were never opened as previews.
struct Ingress {
  bool is_public = false;  // Otherwise they need the sandbox's traffic token.
  std::string host_mask;   // If set, the Host that the guest sees. "${PORT}" stands for the port.
};

// Run once, before a template's snapshot is taken, so that a sandbox begins with what it started.
// It has no network then, and none of a sandbox's variables. This is stored: fields only go last.
struct Startup {
  std::vector<std::string> command;      // It may keep running, or exit with 0. It may be empty.
  std::vector<std::string> ready_check;  // Repeated until it exits with 0. It may be empty.
  std::string user;                      // Empty for the default user.
};

// What an image says about running things in it.
struct ImageConfig {
  Environment env;
  std::string workdir;  // Empty for "/".
  std::string user;     // A name or uid, with ":" and a group or not. Empty for root.
  // Only for clients to read. The server never runs them by itself.
  std::vector<std::string> entrypoint;
  std::vector<std::string> command;
};

// What a build made. It runs on the base's kernel and agent.
struct BuiltImage {
  std::string digest;  // "sha256:" and the hex digest of the other members.
  std::string root;    // Names its root file system among the host's images.
  uint64_t bytes = 0;
  ImageConfig config;
  std::optional<Startup> startup;
};
using BuiltImagePtr = std::shared_ptr<const BuiltImage>;

inline constexpr Duration kUsualIdleTimeout = 6h;

// What the client asked for.
struct SandboxSpec {
  std::string name;
  std::string template_reference;
  Shape shape;
  Environment env;
  Metadata metadata;
  Duration idle_timeout = kUsualIdleTimeout;
  // With a timeout that the client did not choose, a busy guest counts as being in use.
  bool chose_idle_timeout = false;
  IdleAction idle_action = IdleAction::kSuspend;
  NetworkSpec network;
  Rolling rolling;
  Lifetime lifetime;
  bool wakes_on_use = true;
  Ingress ingress;
  bool hidden = false;  // The server's own helper, which no user can see or reach.
  std::vector<VolumeMount> volumes;
};

enum class Loss : uint8_t {
  kHostRestarted,
  kVmmCrashed,
  kGuestPanicked,
  kGuestRebooted,
  kGuestPoweredOff,
  kWorkerLost,
  kVolumesChanged,
  kDiskFailed,
};
inline constexpr EnumNames<Loss, 8> kLosses = {{"host_restarted", "vmm_crashed", "guest_panicked",
                                                "guest_rebooted", "guest_powered_off",
                                                "worker_lost", "volumes_changed", "disk_failed"}};

// The last time that a sandbox lost its processes without anyone asking for that.
struct Recovery {
  std::string message;  // Empty if that never happened.
  Loss reason = Loss::kHostRestarted;
  Timestamp time;
  bool files_lost = false;  // It went back to older files, or lost a part of its disk, too.
};

struct Sandbox {
  SandboxId id;
  OrgId org;
  SandboxSpec spec;
  std::string template_digest;
  std::string runtime;
  std::string accelerator;
  SandboxState state = SandboxState::kCreating;
  VmId vm;  // While stopped, the VM that holds its disk. If empty, its snapshot holds the disk.
  // Why it has failed, or why the server's last attempt to suspend, wake or checkpoint it did.
  std::string failure;
  Timestamp created_at;
  Timestamp updated_at;

  std::string base;     // The template snapshot that it and all its snapshots depend on.
  std::string machine;  // The kind of machine that its VM runs on: see Vmm::Machine.
  // Its latest snapshot: the whole state of a suspended sandbox, and the baseline of a running one.
  std::string manifest;
  std::optional<Timestamp> saved_at;
  int64_t epoch = 0;  // Grows whenever its history branches.
  SandboxId forked_from;

  std::string state_reason;      // Why the server changed its state, such as "it was idle for 6h".
  bool halted = false;           // It is stopped, and using it does not boot it.
  bool variables_stale = false;  // Its guest may not know of a secret that was given or taken.
  Recovery recovery;
  std::string notice;   // What has happened to it that no user has been told yet.
  std::string console;  // The end of the console of its last guest that ended by itself.
  // While it is paused or suspended, the ids of the commands that are still in it, if known.
  std::optional<std::set<std::string>> live_commands;

  std::optional<Timestamp> ends_at;  // When its current or last run ends, given a lifetime.
  bool disk_only = false;            // Its next start is a boot from its snapshot's disk.
  std::string saved_template;        // The saved template that it started from, if any.
  BuiltImagePtr image;               // A copy of that template's image: the tag may move.

  // In a cluster.
  std::string owner;     // A worker's id, or empty while it has none.
  int64_t revision = 0;  // Grows with each write, so that a repeated or late write is refused.

  // It should be running. It is suspended or stopped only because it lost or had to give up its VM.
  bool displaced = false;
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

// One tag of an organisation's own template, with all that new sandboxes need to start from it:
// - with a `manifest`, a checkpoint that outlives its sandbox;
// - with an `image`, what a build made;
// - with neither, the built-in `template_reference` under settings of its own.
struct SavedTemplate {
  SnapshotId id;
  OrgId org;
  SandboxId sandbox;
  std::string name;  // "name:tag", and unique in the organisation.
  std::string manifest;
  std::string base;
  std::string template_reference;
  std::string template_digest;
  Shape shape;
  Environment env;
  int64_t epoch = 0;
  bool disk_only = false;
  Timestamp created_at;

  BuiltImagePtr image;
  std::string build;  // The id of the build that made it, if any.
  std::string description;
  int64_t pool_size = 0;
  std::optional<policy::Document> policy;  // For new sandboxes that are given no policy.
  std::string machine;  // What can load its memory. Empty if it has none, or that is not known.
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
  kRestart,
};
inline constexpr EnumNames<OperationKind, 12> kOperationKinds = {
    {"create_sandbox", "delete_sandbox", "update_sandbox", "pause_sandbox", "suspend_sandbox",
     "wake_sandbox", "checkpoint_sandbox", "rollback_sandbox", "fork_sandbox",
     "enable_sandbox_snapshots", "disable_sandbox_snapshots", "restart_sandbox"}};

inline constexpr EnumNames<OperationKind, 12> kActions = {
    {"create", "delete", "update", "pause", "suspend", "wake", "checkpoint", "rollback", "fork",
     "enable_snapshots", "disable_snapshots", "restart"}};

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
  std::string checkpoint;       // A checkpoint's name. A rollback also takes an id.
  bool boot_from_disk = false;  // For a suspend or a saved template, whenever it next starts.
  bool stay_suspended = false;
  int64_t count = 0;
  Metadata metadata;
  Duration lifetime = 0ms;  // Of the run that a wake begins, or of a fork's children.
  bool as_template = false;
  bool discard_damaged = false;  // For a restart. See runtime::Booting::accept_loss.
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
  std::string target;  // The id of the process or watch: that of the session which started it.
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
