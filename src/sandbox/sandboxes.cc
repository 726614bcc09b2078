#include "sandbox/sandboxes.h"

#include "base/log.h"
#include "sandbox/templates.h"

namespace space::sandbox {
namespace {

constexpr Duration kOperationLifetime = 48h;  // Longer than an idempotency key's.
constexpr Duration kCreationPatience = 60s;

// What a request makes is named after it.
template <typename Id>
Id NamedAfter(const RequestId& request) {
  return Id::FromUuid(request.uuid()).value_or(Id());
}

Error NoSuchSandbox(const SandboxId& id) {
  return MakeError(ErrorKind::kNotFound, "no sandbox ", id.str());
}

Operation NewOperation(OperationKind kind, const RequestId& request, const Sandbox& sandbox) {
  return {.id = NamedAfter<OperationId>(request),
          .org = sandbox.org,
          .sandbox = sandbox.id,
          .kind = kind,
          .created_at = Now()};
}

}  // namespace

struct Sandboxes::Entry {
  Sandbox sandbox;
  VmId vm;                // The VM that the worker holds for it, which may not be stored yet.
  Semaphore changing{1};  // Held from reading the state until the next is stored.
  Condition changed;
  size_t users = 0;
  Deadline last_used = After(0ms);

  Deadline Expiry() const {
    if (sandbox.spec.idle_action != IdleAction::kDelete) return kNever;
    return (users > 0 ? After(0ms) : last_used) + sandbox.spec.idle_timeout;
  }
};

Async<> Sandboxes::Recover() {
  CO_TRY_ASSIGN(std::vector<Sandbox> stored, co_await table_.All());
  std::set<VmId> running;
  for (Sandbox& sandbox : stored) {
    if (sandbox.state == SandboxState::kRunning) running.insert(sandbox.vm);
    const auto entry = std::make_shared<Entry>();
    entry->sandbox = std::move(sandbox);
    entries_[entry->sandbox.id] = entry;
  }
  CO_TRY(co_await worker_->Open(running));
  for (const auto& [id, entry] : entries_) {
    if (entry->sandbox.state != SandboxState::kRunning) continue;
    if (const Result<> adopted = co_await Adopt(entry)) {
      LogInfo("adopted ", id.str());
    } else {
      CO_TRY(co_await Apply(entry, Event::kFailed,
                            "it did not outlast the server: " + adopted.error().message));
    }
  }
  for (const auto& [id, entry] : entries_) drivers_.Spawn(Drive(entry));
  co_return Ok();
}

Async<> Sandboxes::Adopt(EntryPtr entry) {
  const Sandbox& sandbox = entry->sandbox;
  if (const Result<> adopted = co_await worker_->Adopt(sandbox.vm, sandbox.runtime); !adopted) {
    co_await networks_->Disconnect(sandbox.id, sandbox.vm);
    co_return adopted;
  }
  entry->vm = sandbox.vm;
  LogIfFailed(
      co_await networks_->Connect(sandbox.org, sandbox.id, sandbox.vm, sandbox.spec.network),
      sandbox.id.str());
  co_return Ok();
}

Capacity Sandboxes::Used() const {
  Capacity used;
  for (const auto& [id, entry] : entries_) {
    if (!HoldsCapacity(entry->sandbox.state)) continue;
    used.sandboxes += 1;
    used.memory_mib += entry->sandbox.spec.shape.memory_mib;
  }
  return used;
}

Result<> Sandboxes::Admit(Shape shape) const {
  const Capacity& limit = options_.capacity;
  if (shape.memory_mib > limit.memory_mib) {
    return MakeError(ErrorKind::kUnsupported, "this host gives all its sandboxes together only ",
                     limit.memory_mib, " MiB (limits.memory_mib)")
        .With("field", "resources.memory_mib");
  }
  if (constexpr uint64_t kLeastFree = 256 * kMiB; worker_->Status().free_disk_bytes < kLeastFree) {
    return MakeError(ErrorKind::kCapacity, "the host's disk has less than ", kLeastFree / kMiB,
                     " MiB free; delete a sandbox, or free some space");
  }
  const Capacity used = Used();
  if (used.sandboxes >= limit.sandboxes) {
    return MakeError(ErrorKind::kCapacity, "the host runs its limit of ", limit.sandboxes,
                     " sandboxes (limits.sandboxes); delete one, or try again later");
  }
  if (used.memory_mib + shape.memory_mib > limit.memory_mib) {
    return MakeError(ErrorKind::kCapacity, "sandboxes hold ", used.memory_mib, " of the host's ",
                     limit.memory_mib, " MiB (limits.memory_mib); delete one, or try again later");
  }
  return Ok();
}

Async<Operation> Sandboxes::Create(OrgId org, RequestId request, SandboxSpec spec,
                                   std::optional<std::string> runtime) {
  CO_TRY_ASSIGN(const auto earlier,
                co_await table_.FindOperation(org, NamedAfter<OperationId>(request)));
  if (earlier) co_return *earlier;
  const vmm::Runtime host = worker_->Status().runtime;
  CO_TRY(CheckTemplate(spec.template_reference, options_.base_digest));
  if (runtime) CO_TRY(CheckRuntime(*runtime, host.name, options_.substitute_runtime));
  CO_TRY(co_await networks_->BindPlaceholders(org, &spec.network.placeholders));
  CO_TRY(co_await networks_->Check(org, spec.network));
  CO_TRY(Admit(spec.shape));

  const auto entry = std::make_shared<Entry>();
  const Timestamp now = Now();
  entry->sandbox = {.id = NamedAfter<SandboxId>(request),
                    .org = org,
                    .spec = std::move(spec),
                    .template_digest = options_.base_digest,
                    .runtime = host.name,
                    .accelerator = std::string(vmm::kAccelerators(host.accelerator)),
                    .created_at = now,
                    .updated_at = now};
  const Operation creation = NewOperation(OperationKind::kCreate, request, entry->sandbox);
  // Listed before the first wait, so that it holds its capacity against concurrent creates.
  entries_[entry->sandbox.id] = entry;
  if (const Result<> stored = co_await table_.Insert(entry->sandbox, creation); !stored) {
    entries_.erase(entry->sandbox.id);
    co_return stored.error();
  }
  drivers_.Spawn(Drive(entry));
  co_return creation;
}

Async<Operation> Sandboxes::Delete(OrgId org, RequestId request, SandboxId id) {
  CO_TRY_ASSIGN(const auto earlier,
                co_await table_.FindOperation(org, NamedAfter<OperationId>(request)));
  if (earlier) co_return *earlier;
  CO_TRY_ASSIGN(const EntryPtr entry, Find(org, id));
  const Operation deletion = NewOperation(OperationKind::kDelete, request, entry->sandbox);
  CO_TRY(co_await Apply(entry, Event::kDeleteRequested, "", deletion));
  worker_->CancelStart(id);
  co_return deletion;
}

Async<Operation> Sandboxes::GetOperation(OrgId org, OperationId id, Deadline deadline) {
  for (;;) {
    CO_TRY_ASSIGN(const auto operation, co_await table_.FindOperation(org, id));
    if (!operation) co_return MakeError(ErrorKind::kNotFound, "no operation ", id.str());
    if (operation->state != OperationState::kRunning || Passed(deadline)) co_return *operation;
    const SandboxState during = operation->kind == OperationKind::kCreate ? SandboxState::kCreating
                                                                          : SandboxState::kDeleting;
    const EntryPtr entry = Find(org, operation->sandbox).value_or(nullptr);
    if (entry && entry->sandbox.state == during) co_await entry->changed.Wait(deadline);
  }
}

Async<> Sandboxes::ForgetOldOperations() {
  return table_.ForgetOperations(Now() - kOperationLifetime);
}

Result<Sandboxes::EntryPtr> Sandboxes::Find(const OrgId& org, const SandboxId& id) const {
  const auto found = entries_.find(id);
  if (found == entries_.end() || found->second->sandbox.org != org) return NoSuchSandbox(id);
  return found->second;
}

Result<Sandbox> Sandboxes::Get(const OrgId& org, const SandboxId& id) const {
  TRY_ASSIGN(const EntryPtr entry, Find(org, id));
  return entry->sandbox;
}

Async<std::vector<Sandbox>> Sandboxes::List(OrgId org, store::SandboxQuery query) {
  return table_.List(std::move(org), std::move(query));
}

Async<Sandbox> Sandboxes::SetIdleTimeout(OrgId org, SandboxId id, Duration timeout) {
  CO_TRY_ASSIGN(const EntryPtr entry, Find(org, id));
  const Semaphore::Permit turn = co_await entry->changing.Acquire(kNever);
  Sandbox next = entry->sandbox;
  next.spec.idle_timeout = timeout;
  next.updated_at = Now();
  CO_TRY(co_await table_.Update(next, std::nullopt, std::nullopt));
  entry->sandbox = next;
  entry->last_used = After(0ms);
  entry->changed.NotifyAll();
  co_return next;
}

Async<Operation> Sandboxes::SetPolicy(OrgId org, RequestId request, SandboxId id,
                                      policy::Document document, Precondition precondition) {
  CO_TRY_ASSIGN(const EntryPtr entry, co_await FindRunning(org, id));
  const Semaphore::Permit turn = co_await entry->changing.Acquire(kNever);
  Sandbox& sandbox = entry->sandbox;
  CO_TRY_ASSIGN(std::optional<Operation> update,
                co_await table_.FindOperation(org, NamedAfter<OperationId>(request)));
  if (!update) {
    if (precondition) CO_TRY(precondition(sandbox.spec.network.policy));
    CO_TRY(co_await networks_->Check(org, {document, sandbox.spec.network.placeholders}));
    update = NewOperation(OperationKind::kUpdate, request, sandbox);
    update->state = OperationState::kSucceeded;
    update->completed_at = update->created_at;
    CO_TRY(co_await table_.SetPolicy(id, document, *update));
    sandbox.spec.network.policy = std::move(document);
    sandbox.updated_at = update->created_at;
  }
  CO_TRY(co_await networks_->Change(id, sandbox.spec.network));
  co_return *update;
}

std::optional<Timestamp> Sandboxes::ExpiryOf(const SandboxId& id) const {
  const auto found = entries_.find(id);
  const Deadline expiry = found == entries_.end() ? kNever : found->second->Expiry();
  if (expiry == kNever) return std::nullopt;
  return Now() + floor<Duration>(expiry - After(0ms));
}

Async<Sandboxes::EntryPtr> Sandboxes::FindRunning(OrgId org, SandboxId id) {
  CO_TRY_ASSIGN(const EntryPtr entry, Find(org, id));
  const Deadline deadline = After(kCreationPatience);
  while (entry->sandbox.state == SandboxState::kCreating &&
         co_await entry->changed.Wait(deadline)) {
  }
  const Sandbox& sandbox = entry->sandbox;
  if (sandbox.state != SandboxState::kRunning) {
    const std::string state(kSandboxStates(sandbox.state));
    co_return MakeError(ErrorKind::kConflict, "the sandbox is not running: its state is ", state,
                        sandbox.failure.empty() ? "" : ", because ", sandbox.failure)
        .With("reason", "sandbox_not_running")
        .With("state", state);
  }
  co_return entry;
}

Async<Guest> Sandboxes::Open(OrgId org, SandboxId id, bool quietly) {
  CO_TRY_ASSIGN(const EntryPtr entry, co_await FindRunning(std::move(org), std::move(id)));
  if (quietly) co_return Guest(worker_, entry->vm, nullptr);
  ++entry->users;
  co_return Guest(worker_, entry->vm, std::shared_ptr<void>(nullptr, [entry](void*) {
                    --entry->users;
                    entry->last_used = After(0ms);
                  }));
}

Async<> Sandboxes::Apply(EntryPtr entry, Event event, std::string failure,
                         std::optional<Operation> started) {
  const Semaphore::Permit turn = co_await entry->changing.Acquire(kNever);
  const std::optional<Transition> transition = Next(entry->sandbox.state, event);
  if (!transition) co_return started ? NoSuchSandbox(entry->sandbox.id) : Ok();
  Sandbox next = entry->sandbox;
  next.state = transition->state;
  next.vm = entry->vm;
  next.updated_at = Now();
  if (event == Event::kFailed) {
    LogWarning(next.id.str(), " failed: ", failure);
    next.failure = std::move(failure);
  } else if (event == Event::kStarted) {
    // A create that an earlier server began runs on this one's runtime.
    const vmm::Runtime host = worker_->Status().runtime;
    next.runtime = host.name;
    next.accelerator = vmm::kAccelerators(host.accelerator);
    entry->last_used = After(0ms);
  }
  CO_TRY(co_await table_.Update(next, transition->ends, std::move(started)));
  entry->sandbox = std::move(next);
  if (entry->sandbox.state == SandboxState::kDeleted) entries_.erase(entry->sandbox.id);
  entry->changed.NotifyAll();
  co_return Ok();
}

// What has happened to a VM cannot be refused, so a database that fails is waited out.
Task<> Sandboxes::ApplyUntilStored(EntryPtr entry, Event event, std::string failure) {
  for (;;) {
    const Result<> stored = co_await Apply(entry, event, failure);
    if (stored) co_return;
    LogIfFailed(stored, "storing the state of ", entry->sandbox.id.str());
    co_await Sleep(2s);
  }
}

Async<> Sandboxes::Start(EntryPtr entry) {
  const Sandbox& sandbox = entry->sandbox;
  Environment env = sandbox.spec.env;
  for (const policy::Placeholder& each : sandbox.spec.network.placeholders)
    env[each.env] = each.text;
  CO_TRY_ASSIGN(const VmId vm,
                co_await worker_->Start(sandbox.id, sandbox.spec.shape, std::move(env)));
  const Result<> connected =
      co_await networks_->Connect(sandbox.org, sandbox.id, vm, sandbox.spec.network);
  if (connected) {
    entry->vm = vm;
  } else {
    co_await networks_->Disconnect(sandbox.id, vm);
    co_await worker_->Destroy(vm);
  }
  co_return connected;
}

Task<> Sandboxes::Drive(EntryPtr entry) {
  const Sandbox& sandbox = entry->sandbox;
  if (sandbox.state == SandboxState::kCreating) {
    const Result<> started = co_await Start(entry);
    co_await ApplyUntilStored(entry, started ? Event::kStarted : Event::kFailed,
                              started ? "" : started.error().message);
  }
  if (sandbox.state == SandboxState::kRunning) drivers_.Spawn(WatchVm(entry));
  while (sandbox.state != SandboxState::kDeleting) {
    if (entry->users == 0 && Passed(entry->Expiry())) {
      co_await ApplyUntilStored(entry, Event::kDeleteRequested);
    } else {
      co_await entry->changed.Wait(entry->Expiry());
    }
  }
  co_await worker_->Destroy(entry->vm);
  co_await networks_->Disconnect(sandbox.id, entry->vm);
  co_await ApplyUntilStored(entry, Event::kReleased);
}

Task<> Sandboxes::WatchVm(EntryPtr entry) {
  std::string ending = co_await worker_->WaitForEnd(entry->vm);
  co_await networks_->Disconnect(entry->sandbox.id, entry->vm);
  co_await ApplyUntilStored(entry, Event::kFailed, std::move(ending));
}

}  // namespace space::sandbox
