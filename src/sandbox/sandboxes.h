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
  Rolling rolling;  // The default for new sandboxes.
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
  // If set, the sandbox starts from this checkpoint, and the spec's template and shape are ignored.
  std::optional<SnapshotId> checkpoint;
  bool boot_from_disk = false;
  // If set, the sandbox starts from the organisation's template of this name, in its shape.
  std::string saved_template;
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
  // For a host that is shutting down. The next server wakes the sandboxes that were running.
  Task<> SuspendAll();

  Async<Operation> Create(OrgId org, RequestId request, Creation creation);
  Async<Operation> Delete(OrgId org, RequestId request, SandboxId id);
  // A pause, suspend, wake, restart, checkpoint, rollback or fork.
  Async<Operation> Submit(OrgId org, RequestId request, SandboxId id, OperationKind kind,
                          OperationArguments arguments);
  // Waits until the deadline for the operation to finish.
  Async<Operation> GetOperation(OrgId org, OperationId id, Deadline deadline);
  // The sandbox's finished operations, newest first. Jobs that the server began are not listed.
  Async<std::vector<Operation>> History(OrgId org, SandboxId id, size_t limit) {
    return operation_table_.Ended(std::move(org), std::move(id), limit);
  }
  Async<> ForgetOldOperations() { return operation_table_.Forget(Now() - kOperationLifetime); }

  Result<Sandbox> Get(const OrgId& org, const SandboxId& id) const;
  // A dialect must check this for every id from a client, and treat a hidden sandbox as missing.
  bool IsHidden(const SandboxId& id) const;
  // The hidden sandboxes of all organisations.
  std::vector<Sandbox> Hidden() const;
  // Searches all organisations, so the caller must then check a token for this sandbox.
  std::optional<Sandbox> Locate(const SandboxId& id) const;
  Async<std::vector<Sandbox>> List(OrgId org, store::SandboxQuery query) {
    return sandbox_table_.List(std::move(org), std::move(query));
  }
  // The sandbox's state, or the transition under way, such as "suspending".
  std::string_view PhaseOf(const Sandbox& sandbox) const;
  // Why the server put the sandbox in its state, or holds its guest. Empty if a user asked for it.
  std::string StateReasonOf(const Sandbox& sandbox) const;
  // The end of its guest's console, safe to print.
  Result<std::string> ReadConsole(const OrgId& org, const SandboxId& id) const;
  // The notice for the sandbox's next user, if any. With `told` it is cleared, so it shows once.
  Task<std::string> NoticeOf(OrgId org, SandboxId id, bool told);
  // When the sandbox will be deleted, unless it is used first.
  std::optional<Timestamp> ExpiryOf(const SandboxId& id) const;

  // None of these setters wakes the sandbox.
  Async<> SetIdleTimeout(OrgId org, SandboxId id, Duration timeout);
  // Ends the run `span` from now. With `only_longer`, a later end, or the lack of one, is kept.
  Async<> SetLifetime(OrgId org, SandboxId id, Duration span, bool only_longer);
  // With no `rolling`, no more rolling checkpoints are taken, and existing ones expire as usual.
  Async<Operation> SetRolling(OrgId org, RequestId request, SandboxId id,
                              std::optional<Rolling> rolling);
  // Returns once the policy is enforced. `precondition` gets the policy that would be replaced.
  using Precondition = std::function<Result<>(const policy::Document&)>;
  Async<Operation> SetPolicy(OrgId org, RequestId request, SandboxId id, policy::Document document,
                             Precondition precondition = nullptr);
  // Replaces the sandbox's placeholders for a secret, and without `use` takes the secret away. It
  // returns once the gateway has the change, and does not wake the sandbox.
  Async<> SetSecret(OrgId org, SandboxId id, std::string secret,
                    std::optional<policy::Placeholder> use);

  // Makes the sandbox run for at least `lifetime` more. True if it had to be woken. `wanted` is
  // called after waiting for other operations, and may refuse.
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
  size_t Queued() const { return admission_.queued(); }
  Result<> CheckFits(Shape shape) const { return admission_.CheckFits(shape); }
  // Reserves capacity for a VM that belongs to no sandbox. It fails at once instead of queueing.
  Async<Reservation> Reserve(Shape shape) { return operations_.Reserve(shape, 1, false); }

 private:
  static constexpr Duration kOperationLifetime = 48h;  // Longer than an idempotency key's.

  Async<std::optional<Operation>> FindEarlier(OrgId org, const RequestId& request);
  Async<Semaphore::Permit> StartFrom(SnapshotId checkpoint, Sandbox* sandbox,
                                     Reservation* reservation);
  Result<SavedTemplatePtr> FindTemplate(const Creation& creation, Sandbox* sandbox) const;
  Async<Semaphore::Permit> StartFromSaved(SavedTemplatePtr saved, Sandbox* sandbox);
  Result<> CheckRolling(Rolling rolling) const;
  Async<> CheckSubmission(EntryPtr entry, JobPtr job);
  Async<> SendVariables(EntryPtr entry);
  Async<EntryPtr> FindSettled(OrgId org, SandboxId id);

  store::SandboxTable sandbox_table_;
  store::OperationTable operation_table_;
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
