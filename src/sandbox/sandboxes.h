// The lifecycle of sandboxes, for every API dialect.
//
// An operation is stored before it is acknowledged or acted on. A sandbox's operations run in the
// order that they were accepted, and a new server finishes whatever a dead one had begun. With a
// `request` that was seen before, a call returns that request's operation and does nothing.
#pragma once

#include "guest_io/guest_handle.h"
#include "sandbox/salvage.h"
#include "sandbox/supervisor.h"

namespace space::sandbox {

struct CheckpointOptions {
  Rolling rolling;  // For a sandbox that does not say.
  Duration shortest_interval = 1min;
};

struct SandboxesOptions {
  Capacity capacity;
  bool substitute_runtime = false;
  CheckpointOptions checkpoints;
  Queueing queueing;
  Duration idle_timeout = kUsualIdleTimeout;
};

struct Creation {
  SandboxSpec spec;
  std::optional<std::string> runtime;
  // If set, it starts from there, and the spec's template and shape are left out.
  std::optional<SnapshotId> checkpoint;
  bool boot_from_disk = false;
  std::string saved_template;  // If set, it starts from the organisation's template of this name,
                               // in its shape.
  // Whether the template's default policy, if it has one, takes the place of the spec's.
  bool default_policy = false;
};

class Sandboxes {
 public:
  static constexpr int64_t kMaxForks = 100;

  struct Parts {
    Executor executor;
    db::Database* database = nullptr;
    runtime::Runtime* runtime = nullptr;
    keys::DataKeys* keys = nullptr;
    std::string worker;          // The id under which it owns records.
    Cluster* cluster = nullptr;  // Null on one machine.
  };
  Sandboxes(Parts parts, SandboxesOptions options);

  // Takes over from the last server. It must return before any other call.
  Async<> Recover();
  // For a host that is going down. The next server wakes those that were running.
  Task<> SuspendAll();

  Async<Operation> Create(OrgId org, RequestId request, Creation creation);
  Async<Operation> Delete(OrgId org, RequestId request, SandboxId id);
  // A pause, suspend, wake, restart, checkpoint, rollback or fork.
  Async<Operation> Submit(OrgId org, RequestId request, SandboxId id, OperationKind kind,
                          OperationArguments arguments);
  // Waits until the deadline for the operation to finish.
  Async<Operation> GetOperation(OrgId org, OperationId id, Deadline deadline);
  // Those that have ended, the last first. The server's own are not among them.
  Async<std::vector<Operation>> History(OrgId org, SandboxId id, size_t limit) {
    return registry_.History(std::move(org), std::move(id), limit);
  }
  Async<> ForgetOldOperations() { return registry_.ForgetOldOperations(); }

  Result<Sandbox> Get(const OrgId& org, const SandboxId& id) const;
  // A dialect must ask this of any id that a client gives it.
  bool IsHidden(const SandboxId& id) const;
  // Of every organisation.
  std::vector<Sandbox> Hidden() const;
  // In any organisation, for a caller that goes on to check a token of the sandbox's own.
  std::optional<Sandbox> Locate(const SandboxId& id) const;
  Async<std::vector<Sandbox>> List(OrgId org, store::SandboxQuery query) {
    return registry_.List(std::move(org), std::move(query));
  }
  // Its state, or what it is doing to leave that, such as "suspending".
  std::string_view PhaseOf(const Sandbox& sandbox) const;
  // Why it is in that state, if nobody asked for it, or why it is held.
  std::string StateReasonOf(const Sandbox& sandbox) const;
  // The end of its guest's console, safe to print.
  Result<std::string> ReadConsole(const OrgId& org, const SandboxId& id) const;
  // What its next user must be told, if anything. Once one is `told`, the others are not.
  Task<std::string> NoticeOf(OrgId org, SandboxId id, bool told);
  // When it will be deleted, unless it is used before.
  std::optional<Timestamp> ExpiryOf(const SandboxId& id) const;

  // None of these wakes it.
  Async<> SetIdleTimeout(OrgId org, SandboxId id, Duration timeout);
  // Its run ends `span` from now. With `only_longer`, an end that is later or never stays.
  Async<> SetLifetime(OrgId org, SandboxId id, Duration span, bool only_longer);
  // With none, it stops taking them, and keeps those that it has until their time.
  Async<Operation> SetRolling(OrgId org, RequestId request, SandboxId id,
                              std::optional<Rolling> rolling);
  // Returns once it is enforced. `precondition` is given the policy that it would replace.
  using Precondition = std::function<Result<>(const policy::Document&)>;
  Async<Operation> SetPolicy(OrgId org, RequestId request, SandboxId id, policy::Document document,
                             Precondition precondition = nullptr);

  // Has it run for at least `lifetime` more. True if it had to be woken. `wanted` is asked after
  // the wait for other operations.
  Async<bool> KeepRunning(OrgId org, SandboxId id, Duration lifetime, bool boot_from_disk,
                          std::function<Result<>()> wanted);

  // See Guests.
  Async<guest_io::Guest> Open(OrgId org, SandboxId id) {
    return guests_.Open(std::move(org), std::move(id), false);
  }
  Async<guest_io::Guest> OpenFiles(OrgId org, SandboxId id) {
    return guests_.Open(std::move(org), std::move(id), true);
  }
  Async<guest_io::Guest> OpenQuietly(OrgId org, SandboxId id) {
    return guests_.OpenQuietly(std::move(org), std::move(id));
  }

  Registry& registry() { return registry_; }
  Supervisor& supervisor() { return supervisor_; }
  store::QuotaTable& quotas() { return registry_.quotas(); }
  TemplateTags& tags() { return tags_; }
  Volumes& volumes() { return volumes_; }
  Checkpoints& checkpoints() { return checkpoints_; }
  const SandboxesOptions& options() const { return options_; }
  Capacity Used() const { return admission_.used(); }
  size_t Count() const { return registry_.entries().size(); }
  // The requests that wait for room.
  size_t Queued() const { return admission_.queued(); }
  Result<> CheckFits(Shape shape) const { return admission_.CheckFits(shape); }
  // For a VM that is no sandbox's. It does not queue.
  Async<Reservation> Reserve(Shape shape) { return operations_.Reserve(shape, 1, false); }

 private:
  Async<Semaphore::Permit> StartFrom(SnapshotId checkpoint, Sandbox* sandbox, Reservation* room);
  Result<SavedTemplatePtr> FindTemplate(const Creation& creation, Sandbox* sandbox) const;
  Async<Semaphore::Permit> StartFromSaved(SavedTemplatePtr saved, Sandbox* sandbox);
  Result<> CheckRolling(Rolling rolling) const;
  Async<> CheckSubmission(EntryPtr entry, JobPtr job);
  Async<EntryPtr> FindSettled(OrgId org, SandboxId id);

  runtime::Runtime* runtime_;
  keys::DataKeys* keys_;
  SandboxesOptions options_;
  Admission admission_;
  Registry registry_;
  Guests guests_;
  Checkpoints checkpoints_;
  TemplateTags tags_;
  Volumes volumes_;
  Operations operations_;
  Supervisor supervisor_;
  Salvage salvage_;
  TaskGroup tasks_;
};

}  // namespace space::sandbox
