#include "sandbox/sandboxes.h"

#include "base/reasons.h"
#include "runtime/builtin_templates.h"
#include "sandbox/state/limits.h"

namespace space::sandbox {
namespace {

// Derives the id from the request's, so that a retry finds what the first try made.
template <typename Id>
Id NamedAfter(const RequestId& request) {
  return Id::FromUuid(request.uuid()).value_or(Id());
}

JobPtr NewJob(OperationKind kind, const RequestId& request, const Sandbox& sandbox,
              OperationArguments arguments = {}) {
  return std::make_shared<Job>(Job{{.id = NamedAfter<OperationId>(request),
                                    .org = sandbox.org,
                                    .sandbox = sandbox.id,
                                    .kind = kind,
                                    .created_at = Now(),
                                    .arguments = std::move(arguments)}});
}

// Other workers could change what a new sandbox depends on, so its transaction checks it again.
std::vector<db::Statement> GuardsOf(const Sandbox& sandbox,
                                    const std::optional<SnapshotId>& checkpoint,
                                    const SavedTemplatePtr& own) {
  std::vector<db::Statement> guards;
  if (checkpoint) guards.push_back(store::CheckpointTable::Keeping(*checkpoint));
  if (own && !own->manifest.empty()) guards.push_back(store::SavedTemplateTable::Keeping(*own));
  store::VolumeTable::AddAttaching(sandbox.org, sandbox.spec.volumes, &guards);
  return guards;
}

// Turns the failure of one of those guards into an error for the user.
Error Overtaken(Error error) {
  if (error.Is(store::kSourceGone)) {
    return MakeError(ErrorKind::kUnavailable,
                     "what it was to start from has just been changed or deleted; try again");
  }
  if (!error.Is(store::VolumeTable::kChanged)) return error;
  return MakeError(ErrorKind::kConflict,
                   "one of its volumes has just been attached to another sandbox, or deleted")
      .Because(reason::kVolumeInUse);
}

}  // namespace

Sandboxes::Sandboxes(Parts parts, SandboxesOptions options)
    : sandbox_table_(parts.database),
      operation_table_(parts.database),
      runtime_(parts.runtime),
      keys_(parts.keys),
      options_(options),
      admission_(options.capacity, options.queueing,
                 std::bind_front(&runtime::Pools::SetFreeMemory, &runtime_->pools())),
      registry_(parts.database, &admission_, std::move(parts.worker)),
      guests_(&registry_, runtime_, std::bind_front(&Sandboxes::SendVariables, this)),
      checkpoints_(parts.executor, parts.database, &registry_, runtime_),
      tags_(parts.database, runtime_, keys_, &checkpoints_, options.capacity.memory_mib / 2),
      volumes_(parts.executor, parts.database, keys_, runtime_, parts.cluster, &registry_, &guests_,
               &checkpoints_),
      operations_(&registry_, runtime_, keys_, &checkpoints_, &tags_, &volumes_),
      supervisor_(parts.executor, &registry_, runtime_, parts.cluster, &operations_, &checkpoints_,
                  &tags_),
      salvage_(parts.database, &registry_, runtime_, keys_),
      tasks_(parts.executor) {}

Task<> Sandboxes::SuspendAll() {
  guests_.Close();
  return supervisor_.SuspendAll();
}

Async<> Sandboxes::Recover() {
  CO_TRY_ASSIGN(std::set<VmId> newer_disks, co_await salvage_.Find());
  CO_TRY(co_await volumes_.Load());
  CO_TRY(co_await supervisor_.Recover(std::move(newer_disks)));
  volumes_.Start();
  tasks_.Spawn(salvage_.Run());
  co_return Ok();
}

Result<> Sandboxes::CheckRolling(Rolling rolling) const {
  const Duration shortest = options_.checkpoints.shortest_interval;
  if (rolling.interval == 0ms || rolling.interval >= shortest) return Ok();
  return MakeError(ErrorKind::kSchema, "interval: must be at least ", FormatDuration(shortest),
                   " on this server (checkpoints.shortest_interval)")
      .With("field", "interval");
}

// The checkpoint cannot be deleted while the result is held.
Async<Semaphore::Permit> Sandboxes::StartFrom(SnapshotId checkpoint, Sandbox* sandbox,
                                              Reservation* reservation) {
  CO_TRY_ASSIGN(const Checkpoint from, co_await checkpoints_.Get(sandbox->org, checkpoint));
  CO_TRY(co_await keys_->Check(sandbox->org));
  Result<EntryPtr> found = registry_.Find(sandbox->org, from.sandbox);
  if (!found) {
    CO_TRY_ASSIGN(std::optional<Sandbox> remote,
                  co_await registry_.Read(sandbox->org, from.sandbox));
    if (remote) found = std::make_shared<Entry>(Entry{std::move(*remote)});
  }
  CO_TRY_ASSIGN(const EntryPtr entry, found);
  CO_TRY_ASSIGN(Environment inherited,
                co_await keys_->OpenEnvironment(sandbox->org, entry->sandbox.spec.env));
  CO_TRY_ASSIGN(*reservation, co_await operations_.Reserve(entry->sandbox.spec.shape, 1));
  Semaphore::Permit borrowed = co_await entry->borrowing.Acquire(kNever);
  CO_TRY(co_await checkpoints_.Get(sandbox->org, checkpoint));

  const Sandbox& source = entry->sandbox;
  SandboxSpec& spec = sandbox->spec;
  spec.template_reference = source.spec.template_reference;
  spec.shape = source.spec.shape;
  spec.env.merge(inherited);
  CO_TRY(CheckEnvironmentSize(spec.env));
  // The checkpoint's programs have the old placeholders in their environments, so keep those.
  for (policy::Placeholder& ours : spec.network.placeholders) {
    for (const policy::Placeholder& theirs : source.spec.network.placeholders) {
      if (ours.secret == theirs.secret && ours.env == theirs.env) ours.text = theirs.text;
    }
  }
  sandbox->template_digest = source.template_digest;
  sandbox->base = source.base;
  sandbox->manifest = from.manifest;
  sandbox->saved_at = from.created_at;
  sandbox->epoch = source.epoch + 1;
  sandbox->forked_from = source.id;
  co_return borrowed;
}

// Returns null for a built-in template.
Result<SavedTemplatePtr> Sandboxes::FindTemplate(const Creation& creation, Sandbox* sandbox) const {
  SandboxSpec& spec = sandbox->spec;
  const bool has_shape = creation.saved_template.empty();
  const std::string reference = has_shape ? spec.template_reference : creation.saved_template;
  const Result<SavedTemplatePtr> own = tags_.Find(sandbox->org, reference, spec.hidden);
  if (!own) {
    if (!has_shape || !runtime_->templates().Has(NameIn(reference))) return own;
    TRY_ASSIGN(const runtime::TemplateSpecPtr from, runtime_->templates().Find(reference));
    if (from->hidden && !spec.hidden) return own;
    sandbox->template_digest = from->digest;
    return SavedTemplatePtr();
  }
  const SavedTemplate& from = **own;
  if (!has_shape) spec.shape = from.shape;
  if (!from.manifest.empty() && spec.shape != from.shape) {
    return MakeError(ErrorKind::kSchema, "resources: are fixed by ", Quote(from.name),
                     ", which was saved from a sandbox; leave them out")
        .With("field", "resources");
  }
  if (creation.default_policy && from.policy) spec.network.policy = *from.policy;
  spec.template_reference = from.template_reference;
  sandbox->template_digest = from.template_digest;
  sandbox->saved_template = from.name;
  sandbox->image = from.image;
  return own;
}

// The template cannot be replaced or deleted while the result is held.
Async<Semaphore::Permit> Sandboxes::StartFromSaved(SavedTemplatePtr saved, Sandbox* sandbox) {
  CO_TRY(co_await keys_->Check(sandbox->org));
  CO_TRY_ASSIGN(Environment inherited, co_await keys_->OpenEnvironment(sandbox->org, saved->env));
  Semaphore::Permit lock = co_await tags_.Hold();
  const SavedTemplate& from = *saved;
  CO_TRY_ASSIGN(const SavedTemplatePtr now, tags_.Find(sandbox->org, from.name, true));
  if (now->manifest != from.manifest) {
    co_return MakeError(ErrorKind::kUnavailable, "the template ", Quote(from.name),
                        " has just been replaced; try again");
  }

  SandboxSpec& spec = sandbox->spec;
  spec.env.merge(inherited);
  CO_TRY(CheckEnvironmentSize(spec.env));
  tags_.NoteUse(from.base);
  sandbox->base = from.base;
  sandbox->manifest = from.manifest;
  sandbox->saved_at = from.created_at;
  sandbox->epoch = from.epoch + 1;
  sandbox->forked_from = from.sandbox;
  sandbox->disk_only = from.disk_only;
  co_return lock;
}

Async<std::optional<Operation>> Sandboxes::FindEarlier(OrgId org, const RequestId& request) {
  return registry_.FindOperation(std::move(org), NamedAfter<OperationId>(request));
}

Async<Operation> Sandboxes::Create(OrgId org, RequestId request, Creation creation) {
  CO_TRY_ASSIGN(const auto earlier, co_await FindEarlier(org, request));
  if (earlier) co_return *earlier;
  const runtime::Info& host = runtime_->info();
  const Timestamp now = Now();
  Sandbox sandbox{.id = NamedAfter<SandboxId>(request),
                  .org = org,
                  .spec = std::move(creation.spec),
                  .runtime = host.vmm,
                  .accelerator = host.accelerator,
                  .created_at = now,
                  .updated_at = now};
  SandboxSpec& spec = sandbox.spec;
  SavedTemplatePtr own;
  if (!creation.checkpoint) {
    CO_TRY(co_await tags_.RefreshFor(
        org, creation.saved_template.empty() ? spec.template_reference : creation.saved_template));
    CO_TRY_ASSIGN(own, FindTemplate(creation, &sandbox));
    if (creation.boot_from_disk && (!own || own->manifest.empty())) {
      co_return MakeError(ErrorKind::kSchema,
                          "boot_from_disk: needs a snapshot, or a template saved from a sandbox")
          .With("field", "boot_from_disk");
    }
  }
  const ImagePin pin = sandbox.image ? tags_.Pin(sandbox.image->root) : ImagePin();
  if (creation.runtime)
    CO_TRY(runtime::CheckRuntime(*creation.runtime, host.vmm, options_.substitute_runtime));
  CO_TRY(CheckRolling(spec.rolling));
  // This action applies if the sandbox is given a lifetime later.
  if (spec.lifetime.span == 0ms && spec.idle_action == IdleAction::kSuspend)
    spec.lifetime.action = EndAction::kSuspend;
  CO_TRY(co_await runtime_->network().BindPlaceholders(org, &spec.network.placeholders));
  CO_TRY(co_await runtime_->network().Check(org, spec.network, {}));
  CO_TRY_ASSIGN(const VolumeClaim claim, co_await volumes_.Claim(org, &spec.volumes));
  // Wait for capacity before locking the source. Builders do not queue: they retry by themselves.
  Reservation reservation;
  Semaphore::Permit borrowed;
  if (creation.checkpoint) {
    CO_TRY_ASSIGN(borrowed, co_await StartFrom(*creation.checkpoint, &sandbox, &reservation));
  } else {
    CO_TRY_ASSIGN(reservation, co_await operations_.Reserve(spec.shape, 1, !spec.hidden));
  }
  if (own && !own->manifest.empty()) {
    CO_TRY_ASSIGN(borrowed, co_await StartFromSaved(own, &sandbox));
  }
  CO_TRY_ASSIGN(spec.env, co_await keys_->SealEnvironment(org, spec.env));
  const Operation operation =
      NewJob(OperationKind::kCreate, request, sandbox, {.boot_from_disk = creation.boot_from_disk})
          ->operation;
  std::vector<db::Statement> guards = GuardsOf(sandbox, creation.checkpoint, own);
  const auto added = co_await registry_.Add(std::move(sandbox), operation, std::move(guards));
  if (!added) co_return Overtaken(added.error());
  reservation.reset();
  supervisor_.Start(*added);
  co_return operation;
}

Async<Operation> Sandboxes::Delete(OrgId org, RequestId request, SandboxId id) {
  CO_TRY_ASSIGN(const auto earlier, co_await FindEarlier(org, request));
  if (earlier) co_return *earlier;
  CO_TRY_ASSIGN(const EntryPtr entry, registry_.Find(org, id));
  const JobPtr job = NewJob(OperationKind::kDelete, request, entry->sandbox);
  CO_TRY(co_await registry_.Commit(entry, {.event = Event::kDeleteRequested, .begins = job}));
  supervisor_.Interrupt(entry);
  co_return job->operation;
}

// Refuses a job that is bound to fail, and reserves its capacity. The job checks again as it runs.
Async<> Sandboxes::CheckSubmission(EntryPtr entry, JobPtr job) {
  using enum OperationKind;
  const Operation* operation = &job->operation;
  const Sandbox& sandbox = entry->sandbox;
  const OperationArguments& arguments = operation->arguments;
  const auto awaits = [&](OperationKind kind) {
    return std::ranges::any_of(entry->jobs, [&](const JobPtr& each) {
      return each->kind() == kind &&
             (kind == kRollback || each->operation.arguments.checkpoint == arguments.checkpoint);
    });
  };
  if (operation->kind == kRollback) {
    if (!awaits(kCheckpoint))
      CO_TRY(co_await checkpoints_.GetIn(sandbox.org, sandbox.id, arguments.checkpoint));
    co_return Ok();
  }
  if (sandbox.state == SandboxState::kFailed && !awaits(kRollback)) co_return NotRunning(sandbox);
  if (arguments.as_template)
    co_return sandbox.spec.hidden ? Ok() : tags_.CheckNames(sandbox.org, {arguments.checkpoint});
  if (operation->kind == kCheckpoint)
    co_return co_await checkpoints_.CheckCanAdd(sandbox.id, arguments.checkpoint);
  if (operation->kind == kFork) {
    Metadata labels = arguments.metadata;
    labels.insert(sandbox.spec.metadata.begin(), sandbox.spec.metadata.end());
    CO_TRY(CheckMetadataSize(labels));
    CO_TRY_ASSIGN(job->reservation,
                  co_await operations_.Reserve(sandbox.spec.shape, arguments.count));
  }
  const auto sleeps = [&] {
    return IsAsleep(sandbox.state) && !HasVm(sandbox.state) && entry->jobs.empty();
  };
  if ((operation->kind == kWake || operation->kind == kRestart) && sleeps()) {
    Result<Reservation> reservation = co_await operations_.Reserve(sandbox.spec.shape, 1);
    // Another request may have woken it meanwhile.
    if (sleeps()) {
      CO_TRY_ASSIGN(job->reservation, std::move(reservation));
    }
  }
  co_return Ok();
}

Async<Operation> Sandboxes::Submit(OrgId org, RequestId request, SandboxId id, OperationKind kind,
                                   OperationArguments arguments) {
  CO_TRY_ASSIGN(const auto earlier, co_await FindEarlier(org, request));
  if (earlier) co_return *earlier;
  CO_TRY_ASSIGN(const EntryPtr entry, registry_.Find(org, id));
  if (kind == OperationKind::kCheckpoint && arguments.checkpoint.empty())
    arguments.checkpoint = StrCat("manual-", request.uuid());
  const JobPtr job = NewJob(kind, request, entry->sandbox, std::move(arguments));
  const Operation accepted = job->operation;
  CO_TRY(co_await CheckSubmission(entry, job));
  CO_TRY(co_await registry_.Commit(entry, {.begins = job}));
  co_return accepted;
}

Async<Operation> Sandboxes::GetOperation(OrgId org, OperationId id, Deadline deadline) {
  CO_TRY_ASSIGN(const auto operation,
                co_await registry_.FindOperation(std::move(org), id, deadline));
  if (!operation) co_return MakeError(ErrorKind::kNotFound, "no operation ", id.str());
  co_return *operation;
}

Result<Sandbox> Sandboxes::Get(const OrgId& org, const SandboxId& id) const {
  TRY_ASSIGN(const EntryPtr entry, registry_.Find(org, id));
  return entry->sandbox;
}

bool Sandboxes::IsHidden(const SandboxId& id) const {
  const auto found = registry_.entries().find(id);
  return found != registry_.entries().end() && found->second->sandbox.spec.hidden;
}

std::vector<Sandbox> Sandboxes::Hidden() const {
  std::vector<Sandbox> hidden;
  for (const auto& [id, entry] : registry_.entries()) {
    if (entry->sandbox.spec.hidden) hidden.push_back(entry->sandbox);
  }
  return hidden;
}

std::optional<Sandbox> Sandboxes::Locate(const SandboxId& id) const {
  const auto found = registry_.entries().find(id);
  if (found == registry_.entries().end() || found->second->sandbox.spec.hidden) return std::nullopt;
  return found->second->sandbox;
}

std::string_view Sandboxes::PhaseOf(const Sandbox& sandbox) const {
  const EntryPtr entry = registry_.Find(sandbox.org, sandbox.id).value_or(nullptr);
  const bool changing = entry && !entry->phase.empty() && sandbox.state != SandboxState::kDeleting;
  return changing ? entry->phase : kSandboxStates(sandbox.state);
}

std::string Sandboxes::StateReasonOf(const Sandbox& sandbox) const {
  const bool held =
      (sandbox.state == SandboxState::kRunning || sandbox.state == SandboxState::kDeleting) &&
      registry_.entries().contains(sandbox.id) && runtime_->IsHeld(sandbox.vm);
  return held ? std::string(runtime::kHostDiskIsFull) : sandbox.state_reason;
}

Result<std::string> Sandboxes::ReadConsole(const OrgId& org, const SandboxId& id) const {
  TRY_ASSIGN(const EntryPtr entry, registry_.Find(org, id));
  const Sandbox& sandbox = entry->sandbox;
  const std::string now = HasVm(sandbox.state) ? runtime_->ReadConsole(sandbox.vm) : "";
  const bool has_both = !sandbox.console.empty() && !now.empty();
  return runtime::PrintableConsole(
      StrCat(sandbox.console, has_both ? "\n[booted again]\n" : "", now));
}

Task<std::string> Sandboxes::NoticeOf(OrgId org, SandboxId id, bool told) {
  const EntryPtr entry = registry_.Find(org, id).value_or(nullptr);
  if (!entry) co_return "";
  const std::string notice = entry->sandbox.notice;
  const auto clear = [&](Sandbox& next) {
    if (next.notice == notice) next.notice.clear();
  };
  // If this fails, the next user is told too.
  if (told && !notice.empty()) std::ignore = co_await registry_.Commit(entry, {.edit = clear});
  co_return notice;
}

std::optional<Timestamp> Sandboxes::ExpiryOf(const SandboxId& id) const {
  const auto found = registry_.entries().find(id);
  if (found == registry_.entries().end()) return std::nullopt;
  const Sandbox& sandbox = found->second->sandbox;
  const std::optional<Timestamp> end =
      sandbox.spec.lifetime.action == EndAction::kDelete ? EndOf(sandbox) : std::nullopt;
  if (sandbox.spec.idle_action != IdleAction::kDelete) return end;
  const Timestamp idle = Now() + floor<Duration>(found->second->IdleAt() - After(0ms));
  return std::min(idle, end.value_or(idle));
}

Async<> Sandboxes::SetIdleTimeout(OrgId org, SandboxId id, Duration timeout) {
  CO_TRY_ASSIGN(const EntryPtr entry, registry_.Find(org, id));
  const auto edit = [&](Sandbox& next) {
    next.spec.idle_timeout = timeout;
    next.spec.chose_idle_timeout = true;
    entry->last_used = After(0ms);
  };
  co_return co_await registry_.Commit(entry, {.edit = edit});
}

Async<> Sandboxes::SetLifetime(OrgId org, SandboxId id, Duration span, bool only_longer) {
  CO_TRY_ASSIGN(const EntryPtr entry, co_await FindSettled(std::move(org), std::move(id)));
  const Timestamp end = Now() + span;
  const auto stays = [&](const Sandbox& sandbox) {
    return only_longer && sandbox.ends_at.value_or(end) >= end;
  };
  if (entry->sandbox.state == SandboxState::kRunning && stays(entry->sandbox)) co_return Ok();
  const auto check = [](const Sandbox& next) {
    return next.state == SandboxState::kRunning || next.displaced ? Ok() : NotRunning(next);
  };
  const auto edit = [&](Sandbox& next) {
    if (!stays(next)) next.ends_at = end;
  };
  co_return co_await registry_.Commit(entry, {.edit = edit, .check = check});
}

Async<bool> Sandboxes::KeepRunning(OrgId org, SandboxId id, Duration lifetime, bool boot_from_disk,
                                   std::function<Result<>()> wanted) {
  constexpr int kTries = 3;  // A client or its lifetime may suspend the sandbox at any step.
  bool woken = false;
  for (int tries = 0; tries < kTries; ++tries) {
    CO_TRY_ASSIGN(const EntryPtr entry, co_await FindSettled(org, id));
    CO_TRY(wanted());
    const Sandbox& sandbox = entry->sandbox;
    if (IsAsleep(sandbox.state)) {
      if (boot_from_disk && sandbox.state == SandboxState::kPaused)
        CO_TRY(co_await Submit(org, RequestId::New(), id, OperationKind::kSuspend, {}));
      const JobPtr job = NewJob(OperationKind::kWake, RequestId::New(), sandbox,
                                {.boot_from_disk = boot_from_disk, .lifetime = lifetime});
      CO_TRY(co_await registry_.Commit(entry, {.begins = job}));
      for (const Deadline deadline = After(kWakeTimeout); !job->outcome;) {
        if (!co_await job->ended.Wait(deadline)) co_return StillBusy();
      }
      CO_TRY(job->outcome.value_or(Ok()));
      woken = true;
    }
    const Result<> extended = co_await SetLifetime(org, id, lifetime, true);
    if (IsAsleep(sandbox.state)) continue;
    CO_TRY(extended);
    if (std::ranges::none_of(entry->jobs, Disrupts)) co_return woken;
  }
  co_return StillBusy();
}

Async<Operation> Sandboxes::SetRolling(OrgId org, RequestId request, SandboxId id,
                                       std::optional<Rolling> rolling) {
  CO_TRY_ASSIGN(const auto earlier, co_await FindEarlier(org, request));
  if (earlier) co_return *earlier;
  CO_TRY_ASSIGN(const EntryPtr entry, registry_.Find(org, id));
  if (rolling) CO_TRY(CheckRolling(*rolling));
  const JobPtr job =
      NewJob(rolling ? OperationKind::kEnableRolling : OperationKind::kDisableRolling, request,
             entry->sandbox);
  const auto edit = [&](Sandbox& next) {
    next.spec.rolling = rolling.value_or(Rolling{0ms, next.spec.rolling.retention});
  };
  CO_TRY(co_await registry_.Commit(entry, {.edit = edit, .check = CheckNotFailed, .ends = job}));
  co_return job->operation;
}

Async<Operation> Sandboxes::SetPolicy(OrgId org, RequestId request, SandboxId id,
                                      policy::Document document, Precondition precondition) {
  CO_TRY_ASSIGN(const EntryPtr entry, co_await registry_.FindCreated(org, id));
  const Sandbox& sandbox = entry->sandbox;
  CO_TRY_ASSIGN(std::optional<Operation> update, co_await FindEarlier(org, request));
  if (!update) {
    CO_TRY(co_await runtime_->network().Check(org, {document, sandbox.spec.network.placeholders},
                                              sandbox.spec.network.policy));
    const JobPtr job = NewJob(OperationKind::kUpdate, request, sandbox);
    const auto check = [&](const Sandbox& next) {
      if (next.state == SandboxState::kCreating || next.state == SandboxState::kDeleting)
        return Result<>(NotRunning(next));
      return precondition ? precondition(next.spec.network.policy) : Ok();
    };
    CO_TRY(co_await registry_.Commit(
        entry, {.check = check, .ends = job, .more = {.policy = std::move(document)}}));
    update = job->operation;
  }
  CO_TRY(co_await runtime_->network().Change(id, sandbox.spec.network));
  co_await registry_.Persist();  // A power cut must not bring back a wider policy.
  co_return *update;
}

// Waits until the sandbox has no operation left that would change its state.
Async<EntryPtr> Sandboxes::FindSettled(OrgId org, SandboxId id) {
  CO_TRY_ASSIGN(const EntryPtr entry, registry_.Find(org, id));
  for (const Deadline deadline = After(kWakeTimeout); std::ranges::any_of(entry->jobs, Disrupts);) {
    if (!co_await entry->changed.Wait(deadline)) co_return StillBusy();
  }
  co_return entry;
}

}  // namespace space::sandbox
