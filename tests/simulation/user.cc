#include "simulation/user.h"

namespace space::simulation {
namespace {

using enum OperationKind;

constexpr size_t kMostSandboxes = 3;

}  // namespace

void User::Disown(const SandboxId& id) {
  if (boxes_.contains(id)) boxes_.at(id).disowned = true;
}

Task<> User::Work() {
  while (!co_await sandboxes().volumes().Create(world_->org, volume_request_, volume_name_, 256))
    co_await Sleep(1s);
  co_await Finish();
  while (steps_ > 0) {
    --steps_;
    co_await Act();
    co_await Finish();
    co_await Sleep(Duration(world_->dice.Below(world_->dice.OneIn(8) ? 60'000 : 50)));
  }
}

Task<> User::Act() {
  Dice& dice = world_->dice;
  if (boxes_.empty() || (boxes_.size() < kMostSandboxes && dice.OneIn(8)))
    co_return co_await PlanCreate();
  const auto [id, box] = dice.Pick(boxes_);
  static constexpr std::array kKinds = {kPause,      kSuspend,    kSuspend,  kWake,
                                        kCheckpoint, kCheckpoint, kRollback, kRollback,
                                        kFork,       kRestart,    kDelete};
  if (box.disowned) {
    co_await Plan(id, kDelete);
  } else if (dice.OneIn(10)) {
    co_await WriteToVolume();
  } else if (dice.OneIn(2)) {
    co_await Use(id, true);
  } else {
    co_await Plan(id, dice.Pick(kKinds));
  }
}

Task<> User::PlanCreate() {
  Dice& dice = world_->dice;
  Request request;
  SandboxSpec& spec = request.creation.spec;
  spec.template_reference = "base";
  spec.env = {{"SECRET", std::string(kSecretValue)}};
  if (dice.OneIn(3)) spec.idle_timeout = 20s;
  if (dice.OneIn(4)) spec.rolling = {25s, 2min};
  if (dice.OneIn(6)) spec.lifetime = {30s, EndAction::kSuspend};
  if (dice.OneIn(2)) spec.volumes = {{volume_name_, "/data", dice.OneIn(4)}};
  if (const Box source = boxes_.empty() ? Box() : dice.Pick(boxes_).second;
      !source.checkpoints.empty()) {
    const SnapshotId checkpoint = dice.Pick(source.checkpoints);
    const std::optional<Expected> expected = co_await ExpectedOf(checkpoint);
    if (!expected) co_return;
    request.creation.checkpoint = checkpoint;
    request.expected = *expected;
    request.expected.may_lose_memory = !spec.volumes.empty();
  }
  request_ = std::move(request);
}

Task<> User::Plan(SandboxId id, OperationKind kind) {
  Dice& dice = world_->dice;
  Box& box = boxes_.at(id);
  Request request{kind, id};
  OperationArguments& arguments = request.arguments;
  if (kind == kFork) {
    if (boxes_.size() >= kMostSandboxes) co_return;
    arguments.count = 1 + static_cast<int64_t>(dice.Below(2));
  }
  if (kind == kSuspend || kind == kWake) arguments.boot_from_disk = dice.OneIn(6);
  if (kind == kRestart || arguments.boot_from_disk) box.expected.may_lose_memory = true;
  if (kind == kDelete) box.disowned = true;
  if (kind == kRollback) {
    if (box.checkpoints.empty()) co_return;
    const SnapshotId checkpoint = dice.Pick(box.checkpoints);
    const std::optional<Expected> expected = co_await ExpectedOf(checkpoint);
    if (!expected) co_return;
    arguments = {.checkpoint = checkpoint.str(), .stay_suspended = dice.OneIn(4)};
    request.expected = *expected;
    request.expected.may_lose_memory = box.has_volume;
  }
  request_ = std::move(request);
}

// Nothing if the database fails, or if the checkpoint has gone with its sandbox.
Task<std::optional<User::Expected>> User::ExpectedOf(SnapshotId checkpoint) {
  const Result<Checkpoint> found = co_await sandboxes().checkpoints().Get(world_->org, checkpoint);
  const bool is_wanted = std::ranges::any_of(boxes_, [&](const auto& each) {
    return !each.second.disowned && std::ranges::count(each.second.checkpoints, checkpoint) > 0;
  });
  if (!is_wanted || (!found && found.error().kind == ErrorKind::kUnavailable))
    co_return std::nullopt;
  const bool exists = found && world_->machine.snapshots.contains(found->manifest);
  Require(exists, "the checkpoint ", checkpoint.str(), " is lost");
  if (!exists) co_return std::nullopt;
  const StoredSnapshot& stored = world_->machine.snapshots.at(found->manifest);
  const Memory memory = stored.memory.value_or(Memory());
  co_return Expected{stored.disk, memory.files, memory.process};
}

Async<Operation> User::Send(const Request* request) {
  const OrgId& org = world_->org;
  if (request->kind == kCreate) return sandboxes().Create(org, request->id, request->creation);
  if (request->kind == kDelete) return sandboxes().Delete(org, request->id, request->sandbox);
  return sandboxes().Submit(org, request->id, request->sandbox, request->kind, request->arguments);
}

Task<> User::Finish() {
  if (!request_) co_return;
  Request& request = *request_;
  const OperationId id = OperationId::FromUuid(request.id.uuid()).value_or(OperationId());
  LogInfo("user: ", kActions(request.kind), ' ', request.sandbox.str(), " as ", id.str());
  Result<Operation> operation;
  const auto is_passing = [&] {
    return !operation && operation.error().kind == ErrorKind::kUnavailable;
  };
  // What was accepted must survive a crash of the server.
  if (request.accepted_at != world_->power_cuts) {
    while (operation = co_await Send(&request), is_passing()) co_await Sleep(100ms);
    if (operation) request.accepted_at = world_->power_cuts;
  }
  if (operation) {
    while (operation = co_await sandboxes().GetOperation(world_->org, id, After(30min)),
           is_passing())
      co_await Sleep(100ms);
    Require(operation && operation->completed_at, id.str(), " was accepted, and never finished");
  }
  // Only an operation that names a snapshot is flushed before it is acknowledged.
  const bool succeeded = operation && operation->state == OperationState::kSucceeded;
  if (!succeeded ||
      (request.kind != kCheckpoint && request.kind != kRollback && request.kind != kFork))
    co_await Sleep(SimulatedDatabase::kFlushInterval);
  LogInfo("user: ", id.str(), ": ", operation ? operation->error : operation.error().message);
  if (operation) Apply(request, *operation);
  if (request.kind == kDelete &&
      (succeeded || (!operation && operation.error().kind == ErrorKind::kNotFound)))
    boxes_.erase(request.sandbox);
  request_.reset();
}

void User::Apply(const Request& request, const Operation& operation) {
  const bool succeeded = operation.state == OperationState::kSucceeded;
  // Whoever else deletes a sandbox may have done so before its id was known here.
  const auto add = [this](const SandboxId& id, Box box) {
    const Result<Sandbox> sandbox = sandboxes().Get(world_->org, id);
    box.has_volume = sandbox && !sandbox->spec.volumes.empty();
    box.disowned = box.disowned || world_->deleted_by_others.contains(id);
    boxes_[id] = std::move(box);
  };
  if (request.kind == kCreate) return add(operation.sandbox, {request.expected, false, !succeeded});
  Box& box = boxes_.at(request.sandbox);
  if (request.kind == kRollback && succeeded) box.expected = request.expected;
  if (request.kind == kCheckpoint && succeeded) {
    box.checkpoints.push_back(CheckpointIdOf(operation));
    // A rolling checkpoint may have come since, but that is no older.
    const Result<Sandbox> sandbox = sandboxes().Get(world_->org, request.sandbox);
    Require(
        box.disowned || (sandbox && world_->machine.snapshots.contains(sandbox->manifest) &&
                         std::ranges::includes(world_->machine.snapshots.at(sandbox->manifest).disk,
                                               box.expected.synced)),
        "a checkpoint of ", request.sandbox.str(), " lacks synced files");
  }
  Expected inherited = box.expected;
  const Result<Sandbox> parent = sandboxes().Get(world_->org, request.sandbox);
  if (!parent || !parent->notice.empty()) inherited.may_lose_memory = true;
  for (const Child& child : operation.children)
    add(child.id, {inherited, false, child.state != SandboxState::kRunning});
}

// Afterwards, what is gone is no longer expected.
void User::CheckFiles(std::string_view of, const Files& found, Expected* expected) {
  Require(std::ranges::includes(found, expected->synced), of, " has lost a synced file");
  for (const int file : found) {
    Require(expected->synced.contains(file) || expected->unsynced.contains(file), of,
            " has a file from another history");
  }
  expected->unsynced = found;
}

Task<bool> User::Use(SandboxId id, bool writes) {
  const Result<guest_io::Guest> guest = co_await sandboxes().Open(world_->org, id);
  Vm* const vm = guest ? world_->runtime().Running(guest->vm()) : nullptr;
  Box& box = boxes_.at(id);
  if (vm == nullptr || box.disowned) co_return false;
  Expected& expected = box.expected;
  const Sandbox sandbox = sandboxes().Get(world_->org, id).value();
  const bool has_all = vm->memory.process == expected.process &&
                       std::ranges::includes(vm->memory.files, expected.unsynced);
  Require(has_all || expected.may_lose_memory || !sandbox.notice.empty(), id.str(),
          " has lost its memory, and nobody is told");
  Require(world_->runtime().IsConnected(id, guest->vm()), id.str(), " runs without its network");
  CheckFiles(id.str(), vm->memory.files, &expected);
  expected.process = vm->memory.process;
  expected.may_lose_memory = false;

  std::map<uint32_t, Mount>& mounts = vm->memory.mounts;
  Require(mounts.empty() == sandbox.spec.volumes.empty(), id.str(), " has the wrong volumes");
  for (auto& [slot, mount] : mounts) {
    Files found = mount.known;
    found.insert(mount.dirty.begin(), mount.dirty.end());
    CheckFiles(volume_name_, found, &volume_);
    if (writes && slot == 0) volume_.unsynced.insert(*mount.dirty.insert(++last_number_).first);
  }
  if (writes) {
    vm->memory.process = expected.process = ++last_number_;
    expected.unsynced.insert(*vm->memory.files.insert(++last_number_).first);
    LogInfo("user: wrote ", last_number_, " in ", id.str());
  }
  if (writes && world_->dice.OneIn(2)) {
    world_->runtime().Sync(vm);
    expected.synced = expected.unsynced;
    if (mounts.contains(0)) volume_.synced = volume_.unsynced;
  }
  co_await sandboxes().NoticeOf(world_->org, id, true);
  co_return true;
}

// Through the API, and so through a helper VM unless a sandbox has the volume.
Task<bool> User::WriteToVolume() {
  const int file = ++last_number_;
  const auto files = co_await sandboxes().volumes().OpenFiles(world_->org, volume_name_, true);
  volume_.unsynced.insert(file);
  if (!files || !co_await files->MakeDirectory(StrCat('/', file), false, {})) co_return false;
  volume_.synced.insert(file);
  co_return true;
}

Task<> User::CleanUp() {
  co_await Finish();
  while (!boxes_.empty()) {
    const SandboxId id = boxes_.begin()->first;
    // Using it does not boot one that has crashed too often, or that was shut down.
    for (int tries = 0; !boxes_.at(id).disowned && !co_await Use(id, false); ++tries) {
      Require(tries < 100, id.str(), " cannot be used any more");
      const Result<Sandbox> sandbox = sandboxes().Get(world_->org, id);
      if (sandbox && (sandbox->halted || sandbox->disk_only)) co_await Plan(id, kRestart);
      co_await Finish();
      co_await Sleep(10s);
    }
    co_await Plan(id, kDelete);
    co_await Finish();
  }
  for (int tries = 0; !has_checked_volume_; ++tries, co_await Sleep(10s)) {
    Require(tries < 100, volume_name_, " cannot be used any more");
    if (!co_await WriteToVolume()) continue;
    const VolumeId id = VolumeId::FromUuid(volume_request_.uuid()).value_or(VolumeId());
    CheckFiles(volume_name_, world_->machine.working_copies.at(id)->files, &volume_);
    has_checked_volume_ = true;
  }
  const Result<> deleted = co_await sandboxes().volumes().Delete(world_->org, volume_name_);
  Require(deleted || deleted.error().kind == ErrorKind::kNotFound, volume_name_,
          " cannot be deleted");
}

}  // namespace space::simulation
